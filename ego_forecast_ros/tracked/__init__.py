"""The step for hands that a headset already tracks: poses in, and no images."""

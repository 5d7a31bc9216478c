"""Logs of a headset's tracking: the head's pose and both palms, with no images."""

"""Train EgoGAN, in both presets."""

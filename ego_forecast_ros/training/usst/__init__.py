"""Train USST, in both presets."""

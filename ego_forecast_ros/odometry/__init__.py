"""Head pose from colour and depth."""

"""Time, sliding windows, safe files and other plumbing."""

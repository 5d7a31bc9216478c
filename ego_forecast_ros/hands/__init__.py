"""Where the hands are now."""

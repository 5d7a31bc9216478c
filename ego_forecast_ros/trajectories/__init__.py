"""Where the palms will be."""

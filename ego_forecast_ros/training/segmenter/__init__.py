"""Train the hand segmenter."""

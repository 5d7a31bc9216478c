"""Training of the verifier, on what the segmenter marks in augmented pictures."""

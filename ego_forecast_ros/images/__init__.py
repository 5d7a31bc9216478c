"""Pixels: decoding, resizing, sampling and registration."""

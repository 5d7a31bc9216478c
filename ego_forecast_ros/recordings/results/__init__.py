"""The files that `ego-forecast run` writes."""

"""Score models on datasets, by the papers' metrics and beside simple baselines."""

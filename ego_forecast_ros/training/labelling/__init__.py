"""Turn recordings into a model-labelled training set."""

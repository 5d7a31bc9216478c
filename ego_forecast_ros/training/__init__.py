"""Recipes that make the weights. Inference never imports this."""

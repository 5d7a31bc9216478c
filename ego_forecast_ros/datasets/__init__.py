"""The papers' datasets in their released layouts, and the sets that `ego-forecast label` makes."""

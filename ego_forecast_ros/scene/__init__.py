"""A rendered first-person RGB-D scene with ground truth."""

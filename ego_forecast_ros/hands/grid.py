"""The sizes that the segmenter works at, as (width, height). Frames of any shape are squashed to fit."""

INPUT_SIZE = (256, 192)
GRID_SIZE = (64, 48)

"""The shapes of the networks' inputs and outputs. Image sizes are (width, height)."""

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS

# The segmenter. Frames of any shape are squashed to fit its input, and its outputs lie on the grid.
INPUT_SIZE = (256, 192)
GRID_SIZE = (64, 48)

PAST_STEPS = 48
HEAD_CHANNELS = 12

PAST_AGES_STEPS = np.array([24, 12, 5, 2, 0])
FRAME_CHANNELS = 4  # left, right, then flow along x and y
CARRIED_CHANNELS = 2 * len(MASK_HORIZON_STEPS)
PLACES = abs(np.array(np.meshgrid(np.linspace(-1, 1, GRID_SIZE[0]), np.linspace(1, 0, GRID_SIZE[1])), np.float32))

PAPER_HEIGHT_PX, PAPER_INTERVALS, PAPER_CELL_PX = 256, 4, 32
MOTION_INTERVALS_STEPS = (0, 5, 15, FUTURE_STEPS)
MOTION_CHANNELS = 2 * (len(MOTION_INTERVALS_STEPS) - 1)
MOTION_SIZE = (GRID_SIZE[0] // 16, GRID_SIZE[1] // 16)


def channel_count(dimensions: int) -> int:
    return 5 * dimensions + 3 + (HEAD_CHANNELS if dimensions == 3 else 0)


def part_channels(habit: bool) -> list[int]:
    return habit * [len(PLACES), FRAME_CHANNELS] + len(PAST_AGES_STEPS) * [FRAME_CHANNELS] + [CARRIED_CHANNELS]

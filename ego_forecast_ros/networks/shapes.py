"""The shapes of the networks' inputs and outputs. Importing this needs no torch.

Image sizes are (width, height). A step is a thirtieth of a second.
"""

import numpy as np

from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS

# The segmenter

# Frames of any shape are resized to this, without keeping their aspect ratio.
INPUT_SIZE = (256, 192)
# The segmenter's outputs, and `realtime` EgoGAN's inputs and masks, are on this grid: a cell is 4x4 input pixels.
GRID_SIZE = (64, 48)
VERIFIER_SIZE = (128, 96)  # of the picture that the verifier reads


# `realtime` USST, whose input is built by `trajectories.features`

PAST_STEPS = 48  # the length of the observed window
HEAD_CHANNELS = 12  # the head's position and rotation, and the change in each since the step before
# The palm's offset from its newest position, its velocity and its position; the other palm's offset and velocity.
_VECTORS_PER_STEP = 5
# Whether each of the two palms is seen, and the log of the scale that the motion was divided by.
_SCALARS_PER_STEP = 3
# The visual branch's input, which is built by `trajectories.surroundings`.
SURROUNDINGS_CELLS = 12  # along each side
SURROUNDINGS_CHANNELS = 2


def channel_count(dimensions: int) -> int:
    """The number of features for each step of a 2D or 3D window. Only 3D windows include the head."""
    head_channels = HEAD_CHANNELS if dimensions == 3 else 0
    return _VECTORS_PER_STEP * dimensions + _SCALARS_PER_STEP + head_channels


# `realtime` EgoGAN's input, which is built by `masks.features`

PAST_AGES_STEPS = np.array([24, 12, 5, 2, 0])  # which past frames it reads, oldest first
FRAME_CHANNELS = 4  # for each frame: the left mask, the right mask, and optical flow along x and y
SHIFTED_MASK_CHANNELS = 2 * len(MASK_HORIZON_STEPS)  # each hand's mask, shifted to its forecast palm at each horizon
# Coordinate channels (2, H, W), from 0 to 1: the distance from the centre column, and the height above the bottom row.
COORDINATES = np.array(
    np.meshgrid(abs(np.linspace(-1, 1, GRID_SIZE[0])), np.linspace(1, 0, GRID_SIZE[1])),
    np.float32,
)


def part_channels(habit: bool) -> list[int]:
    """The number of channels in each part of the input, in the order in which the parts are concatenated.

    `habit` is the weights' configuration key for two leading parts: the coordinates, and a running mean of the frames.
    """
    channels = [len(COORDINATES), FRAME_CHANNELS] if habit else []
    channels += [FRAME_CHANNELS] * len(PAST_AGES_STEPS)
    channels.append(SHIFTED_MASK_CHANNELS)
    return channels


# `realtime` EgoGAN's head motion: the background's mean flow over each interval of the future

MOTION_INTERVALS_STEPS = (0, 5, 15, FUTURE_STEPS)  # the edges of the intervals
MOTION_CHANNELS = 2 * (len(MOTION_INTERVALS_STEPS) - 1)  # x and y for each interval
_ENCODER_STRIDE = 16
MOTION_SIZE = (GRID_SIZE[0] // _ENCODER_STRIDE, GRID_SIZE[1] // _ENCODER_STRIDE)


# `paper` EgoGAN

PAPER_HEIGHT_PX = 256  # of its input frames
PAPER_CELL_PX = 32  # its encoder's stride, and so the side of a head-motion cell
PAPER_INTERVALS = 4  # of its head motion

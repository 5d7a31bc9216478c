"""A large adult's proportions, in the optical frame (right, down, forward) of a camera on the forehead."""

import numpy as np

from ego_forecast_ros.geometry.poses import unit

PALM_TO_FINGERS_M = 0.09  # to the end of the hand's segment; its radius takes it to the fingertips
PALM_TO_KNUCKLES_M = 0.025
PALM_TO_WRIST_M = 0.07
PALM_TO_ELBOW_M = 0.33
UPPER_ARM_M = 0.30
ARM_RADII_M = np.array([0.055, 0.05, 0.06])  # the hand, a sleeved forearm and a sleeved upper arm
HAND_EXTENT_M = PALM_TO_FINGERS_M + ARM_RADII_M[0]

# Nothing tells us which way is up. A wearer looks between level and 70 degrees down, so the trunk is taken to hang at
# the middle of that range, and its margins cover the rest.
PITCH_RAD = np.radians(35)
DOWN = np.array([0, np.cos(PITCH_RAD), np.sin(PITCH_RAD)])
OUTWARD = np.array([[-1.0, 0, 0], [1.0, 0, 0]])  # for the left side and the right
ELBOWS_HANG = unit(DOWN + 0.4 * OUTWARD)

SKULL_M = np.array([0, 0.03, -0.10])
NECK_M = np.array([0, 0.14, -0.09])
HEAD_RADIUS_M = 0.12
HEAD_MARGIN_M = 0.05  # mounts differ

SHOULDERS_M = NECK_M + 0.12 * DOWN + 0.18 * OUTWARD
SHOULDER_MARGIN_M = 0.17  # the head also turns on the shoulders

TRUNK_BELOW_NECK_M = np.array([0.15, 0.32])  # its segment's ends
TRUNK_M = NECK_M + np.outer(TRUNK_BELOW_NECK_M, DOWN)
TRUNK_RADIUS_M = 0.17
TRUNK_MARGINS_M = TRUNK_BELOW_NECK_M * 2 * np.sin(PITCH_RAD / 2)

"""The conditions under which a zone may not read `clear`, or a forecast not be trusted."""

from enum import Enum
from typing import NamedTuple


class Cause(Enum):
    """Each value is the word that diagnostics and result files use."""

    STALE = "stale"  # frames have stopped arriving
    FRAMES_LOST = "frames lost"
    REPEATED_COLOUR = "repeated colour"
    REPEATED_DEPTH = "repeated depth"
    LENS_COVERED = "lens covered"
    NO_DEPTH = "no depth"
    DEPTH_UNIT = "depth unit"  # nothing has come near enough yet to show that the depth is not scaled up
    ROLL_UNKNOWN = "roll unknown"  # the camera may not be upright, so left, right and the body may be misplaced
    POSE_LOST = "pose lost"  # there is no pose for this frame
    POSE_NOT_RECOVERED = "pose not recovered"  # odometry runs again, but missed some motion
    POSE_AMBIGUOUS = "pose ambiguous"  # the room cannot be told from what moves in it
    NOT_ANCHORED = "not anchored"  # the marker has not placed the odometry in the robot's frame
    WRONG_FRAME = "wrong frame"  # the zones are in a frame that the pose is not in
    NO_TRANSFORM = "no transform"  # TF does not join two frames that must be joined
    STALE_TRANSFORM = "stale transform"  # an edge between them has no value at the image's stamp
    TRANSFORM_JUMPED = "transform jumped"  # an edge between them has just changed faster than anything moves
    SHORT_FORECAST = "short forecast"  # the model does not look a whole second ahead


class Fault(NamedTuple):
    cause: Cause
    message: str  # what is wrong and, where there is one, the fix

    def __str__(self) -> str:
        return f"{self.cause.value}: {self.message}"

"""Which frames the node may publish under, and which frame the zones can be trusted in.

The odometry's frame starts wherever the camera does. Giving it a robot's name does not put it in the robot's place.
"""

from dataclasses import replace

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.forecaster import Forecaster
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.nodes.tf import Tf
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.trajectories.types import TrackState, Trajectories
from ego_forecast_ros.workspace.zones import Workspace

USE_ANOTHER_SOURCE = "to forecast in a robot's frame, set marker:= or pose_topic:="


class OdometryFrame:
    """Guards the name of our own odometry's frame. `default` is the name that is ours without proof."""

    def __init__(self, forecaster: Forecaster, tree: FrameTree, tf: Tf | None, default: str) -> None:
        self._marker = forecaster.marker
        self._tree = tree
        self._tf = tf
        self._name = tree.odom_frame
        self._is_default = self._name == default

        if self._marker and self._marker.frame == self._name:
            raise EgoForecastError(f"the marker's frame and odom_frame must differ, but both are {self._name!r}")
        if not self._is_default and tf is None:
            raise EgoForecastError("odom_frame needs tf2_msgs, to check that nothing else uses the name")
        if forecaster.workspace:
            self._check_zones(forecaster.workspace, default)

    def place(self, tracking: Tracking, optical_frame: str) -> tuple[Place, Tracking]:
        """Name a result's frames, and remove from it whatever would bear a name that is not ours."""
        place = Place.of(tracking, self._marker, self._name, optical_frame)
        fault = self._fault(optical_frame)
        if fault is None:
            return place, tracking
        if place.world != place.odom:  # the marker has anchored it, so only the odometry itself is affected
            return place, replace(tracking, odometry=None, faults=(*tracking.faults, fault))
        return place._replace(world=optical_frame), _without_world(tracking).with_fault(fault)

    def _check_zones(self, workspace: Workspace, default: str) -> None:
        """A silent TF does not prove that a name is ours, so zones are never trusted in one that the user chose."""
        if self._marker:
            workspace.check_frame(self._marker.frame)
        elif self._is_default:
            workspace.check_frame(default)
        else:
            raise EgoForecastError(
                f"the zones are in frame {workspace.frame!r}, and odom_frame:={self._name} only renames the frame "
                f"where the camera starts; {USE_ANOTHER_SOURCE}, or leave odom_frame alone and use {default!r}"
            )

    def _fault(self, optical_frame: str) -> Fault | None:
        name = self._name
        if not self._is_default and self._tree.has_named(name):
            message = f"another node publishes TF for {name!r}, so it cannot be odom_frame; {USE_ANOTHER_SOURCE}"
            return Fault(Cause.WRONG_FRAME, message)
        if self._tree.connects(name, optical_frame):
            message = (
                f"other nodes' TF already places the camera in {name!r}; stop the second forecaster or the bag's /tf, "
                "give each wearer a namespace, or choose an unused odom_frame"
            )
            return Fault(Cause.WRONG_FRAME, message)
        if not self._is_default and self._tf and not self._tf.has_settled():
            return Fault(Cause.NOT_ANCHORED, f"listening to TF, to check that nothing else uses the name {name!r}")
        return None


def check_external_frame(tracking: Tracking, workspace: Workspace | None, poses_frame: str) -> Tracking:
    """Zones are unknown unless the other tracker's poses are in their frame."""
    if workspace and poses_frame:
        try:
            workspace.check_frame(poses_frame)
        except EgoForecastError as error:
            return tracking.with_fault(Fault(Cause.WRONG_FRAME, str(error)))
    return tracking


def _without_world(tracking: Tracking) -> Tracking:
    """Keep only what is in the image or the camera's frame."""
    states = tuple(TrackState.NOT_ANCHORED if state.has_forecast else state for state in tracking.trajectories.states)
    return replace(
        tracking,
        palms_m=np.full_like(tracking.palms_m, np.nan),
        world_T_camera=None,
        pose_covariance=None,
        odometry=None,
        trajectories=Trajectories(states, faults=tracking.trajectories.faults),
        body=None,
    )

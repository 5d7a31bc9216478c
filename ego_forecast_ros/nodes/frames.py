"""Which frames the node may publish under, and which frame the zones can be trusted in.

The odometry's frame starts wherever the camera does. Giving it a robot's name does not put it in the robot's place.
"""

from dataclasses import replace

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.tree import FrameTree
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.messages.placing import without_world
from ego_forecast_ros.nodes.tf import Tf
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.workspace.zones import Workspace

USE_ANOTHER_SOURCE = "to forecast in a robot's frame, set target_frame:=, marker:= or pose_topic:="


class OdometryFrame:
    """Guards the name of our own odometry's frame. `default` is the name that is ours without proof."""

    def __init__(self, marker: Marker | None, tree: FrameTree, tf: Tf | None, default: str) -> None:
        self._marker = marker
        self._tree = tree
        self._tf = tf
        self._name = tree.odom_frame
        self._default = default
        self._is_default = self._name == default

        if self._marker and self._marker.frame == self._name:
            raise EgoForecastError(f"the marker's frame and odom_frame must differ, but both are {self._name!r}")
        if not self._is_default and tf is None:
            raise EgoForecastError("odom_frame needs tf2_msgs, to check that nothing else uses the name")

    def place(self, tracking: Tracking, optical_frame: str) -> tuple[Place, Tracking]:
        """Name a result's frames, and remove from it whatever would bear a name that is not ours."""
        place = Place.of(tracking, self._marker, self._name, optical_frame)
        fault = self._fault(optical_frame)
        if fault is None:
            return place, tracking
        if place.world != place.odom:  # the marker has anchored it, so only the odometry itself is affected
            return place, replace(tracking, odometry=None, faults=(*tracking.faults, fault))
        return place._replace(world=optical_frame), without_world(tracking).with_fault(fault)

    def check_zones(self, workspace: Workspace) -> None:
        """A silent TF does not prove that a name is ours, so zones are never trusted in one that the user chose."""
        if self._marker:
            return
        if not self._is_default:
            raise EgoForecastError(
                f"the zones are in frame {workspace.frame!r}, and odom_frame:={self._name} only renames the frame "
                f"where the camera starts; {USE_ANOTHER_SOURCE}, or leave odom_frame alone and use {self._default!r}"
            )
        workspace.check_frame(self._default)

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

"""The locator of one recording. This does not import rosbags, which is slow to load."""

from collections.abc import Iterator
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.head.locator import Locator
from ego_forecast_ros.head.marker import read_marker
from ego_forecast_ros.head.pose_topic import PoseTopic
from ego_forecast_ros.settings import NO_MOUNT, ODOM_FRAME, OPTICAL_FRAME
from ego_forecast_ros.workspace.zones import read_zones


def make_locator(
    target: str | None,
    fixed: str | None,
    pose_topic: str | None,
    mount: str | None,
    marker: Path | None,
    zones: Path | None,
) -> Locator:
    if pose_topic and marker:
        raise EgoForecastError("give either --pose-topic or --marker, not both")
    if mount and not pose_topic:
        raise EgoForecastError("--pose-mount has no effect without --pose-topic")
    poses = PoseTopic(pose_topic, mount or NO_MOUNT) if pose_topic else None
    marker_frame = read_marker(marker.expanduser()).frame if marker else ""
    locator = Locator(target or "", fixed or "", poses, marker_frame, ODOM_FRAME)
    if zones:
        workspace = read_zones(zones)
        if locator.own_world and not marker:
            workspace.check_frame(ODOM_FRAME)
        locator.zone_frames = workspace.frames
    return locator


def placed_without_tf(frames: Iterator[Frame], locator: Locator | None) -> Iterator[Frame]:
    """For a recording that holds no TF and no poses, so that everything must be in the odometry's or marker's frame."""
    if locator is None:
        return frames
    check_needs_no_tf(locator, "only a ROS bag holds TF and poses")
    return (locator.place(frame, OPTICAL_FRAME) for frame in frames)


def check_needs_no_tf(locator: Locator, why_none: str) -> None:
    if not locator.own_world:
        raise EgoForecastError(f"nothing places the head, because {why_none}")
    try:
        locator.check_joined(locator.wanted_frames)
    except EgoForecastError as error:
        raise EgoForecastError(f"{error}, because {why_none}") from None

"""Forecast where the wearer's hands will be over the next second, from a head-mounted RGB-D camera."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ego_forecast_ros.errors import EgoForecastError as EgoForecastError
    from ego_forecast_ros.errors import NoForecastError as NoForecastError
    from ego_forecast_ros.forecaster import Forecaster as Forecaster
    from ego_forecast_ros.frame import Frame as Frame
    from ego_forecast_ros.geometry.camera import Intrinsics as Intrinsics
    from ego_forecast_ros.geometry.poses import Estimate as Estimate
    from ego_forecast_ros.geometry.roll import Roll as Roll
    from ego_forecast_ros.messages.client import ForecastClient as ForecastClient
    from ego_forecast_ros.messages.cloud import points_from_cloud as points_from_cloud
    from ego_forecast_ros.messages.cloud import trajectories_from_cloud as trajectories_from_cloud
    from ego_forecast_ros.recordings.logs.log import read_log as read_log
    from ego_forecast_ros.recordings.recording import open_recording as open_recording
    from ego_forecast_ros.result import Result as Result
    from ego_forecast_ros.support.faults import Cause as Cause
    from ego_forecast_ros.tracked.forecaster import TrackedForecaster as TrackedForecaster
    from ego_forecast_ros.trajectories.forecaster import TrajectoryForecaster as TrajectoryForecaster
    from ego_forecast_ros.trajectories.types import TrackState as TrackState
    from ego_forecast_ros.trajectories.types import Trajectories as Trajectories
    from ego_forecast_ros.workspace.body import BodyPart as BodyPart
    from ego_forecast_ros.workspace.monitor import ZoneMonitor as ZoneMonitor
    from ego_forecast_ros.workspace.report import ZoneState as ZoneState
    from ego_forecast_ros.workspace.zones import read_zones as read_zones

_HOMES = {
    "points_from_cloud": "messages.cloud",
    "trajectories_from_cloud": "messages.cloud",
    "EgoForecastError": "errors",
    "NoForecastError": "errors",
    "Estimate": "geometry.poses",
    "ForecastClient": "messages.client",
    "BodyPart": "workspace.body",
    "Cause": "support.faults",
    "ZoneMonitor": "workspace.monitor",
    "ZoneState": "workspace.report",
    "read_zones": "workspace.zones",
    "Forecaster": "forecaster",
    "Frame": "frame",
    "Intrinsics": "geometry.camera",
    "Roll": "geometry.roll",
    "Result": "result",
    "open_recording": "recordings.recording",
    "read_log": "recordings.logs.log",
    "TrackedForecaster": "tracked.forecaster",
    "TrajectoryForecaster": "trajectories.forecaster",
    "TrackState": "trajectories.types",
    "Trajectories": "trajectories.types",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use: launch files load this package in ROS's own Python, which lacks its dependencies."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

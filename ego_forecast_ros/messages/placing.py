"""Name a result's frames, and move it into the target frame."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ego_forecast_ros.geometry.poses import Estimate, transform
from ego_forecast_ros.head.external import moved
from ego_forecast_ros.head.marker import Marker
from ego_forecast_ros.messages.outputs import Place
from ego_forecast_ros.result import Tracking
from ego_forecast_ros.support.faults import Fault
from ego_forecast_ros.support.placement import Placement
from ego_forecast_ros.trajectories.types import TrackState, Trajectories
from ego_forecast_ros.workspace.body import Body
from ego_forecast_ros.workspace.report import ZoneReport

AnyResult = TypeVar("AnyResult", bound=Tracking)


def place_in_world(
    tracking: Tracking, placement: Placement | None, marker: Marker | None, odom: str, optical: str
) -> Place:
    """The names of the frames that the step has worked in. `odom` is that of our own odometry."""
    if placement and placement.brings_head:
        world = placement.world or odom
        return Place(tracking.stamp_ns, world, world, optical)
    return Place.of(tracking, marker, odom, optical)


def place_in_target(place: Place, placement: Placement | None) -> Place:
    if placement and placement.target:
        return place._replace(world=placement.target, odom=placement.target)
    return place


def in_target_frame(tracking: AnyResult, placement: Placement | None) -> AnyResult:
    """Add the placement's faults, and express everything in the target frame as it stands at the image's stamp."""
    if placement is None:
        return tracking
    if placement.faults:
        zones = ZoneReport.unknown(len(tracking.zones.states), placement.faults) if tracking.zones else None
        tracking = replace(tracking, faults=_joined(tracking.faults, placement.faults), zones=zones)
    if not placement.target:
        return tracking
    if placement.target_T_world is None or tracking.world_T_camera is None or tracking.pose_covariance is None:
        trajectories = replace(tracking.trajectories, faults=_joined(tracking.trajectories.faults, placement.faults))
        return without_world(replace(tracking, trajectories=trajectories))

    target_T_world = placement.target_T_world
    rotation = target_T_world[:3, :3]
    camera = moved(target_T_world, Estimate(tracking.world_T_camera, tracking.pose_covariance))
    trajectories = replace(
        tracking.trajectories,
        positions_m=transform(target_T_world, tracking.trajectories.positions_m),
        covariances_m2=rotation @ tracking.trajectories.covariances_m2 @ rotation.T,
    )
    return replace(
        tracking,
        palms_m=transform(target_T_world, tracking.palms_m),
        world_T_camera=camera.pose,
        pose_covariance=camera.covariance,
        odometry=camera,
        trajectories=trajectories,
        body=_moved_body(target_T_world, tracking.body) if tracking.body else None,
    )


def without_world(tracking: AnyResult) -> AnyResult:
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


def _joined(faults: tuple[Fault, ...], more: tuple[Fault, ...]) -> tuple[Fault, ...]:
    """The step already has a fault that cost it the head's pose."""
    return tuple(dict.fromkeys((*faults, *more)))


def _moved_body(a_T_b: np.ndarray, body: Body) -> Body:
    return replace(
        body,
        ends_m=transform(a_T_b, body.ends_m),
        future_ends_m=transform(a_T_b, body.future_ends_m.reshape(-1, 3)).reshape(body.future_ends_m.shape),
        palms_m=transform(a_T_b, body.palms_m),
        outliers_m=tuple(transform(a_T_b, points_m) for points_m in body.outliers_m),
        head_m=transform(a_T_b, body.head_m),
    )

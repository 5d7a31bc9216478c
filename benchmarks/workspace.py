"""What the body and 16 zones add to a step, in CPU time, on the rendered scene. Usage: workspace.py

The zones are spheres, boxes and capsules in turn, scattered around the palms. Moving ones each have their own link.
"""

import time
from dataclasses import replace

import numpy as np

from ego_forecast_ros import Estimate, Forecaster, ZoneState
from ego_forecast_ros.geometry.poses import pose_from, rotation_from_vector
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support import stopwatch
from ego_forecast_ros.support.placement import Link, Placement
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.workspace.zones import Workspace, Zone

ZONES = 16
SHAPES = [(np.zeros(3), 0.06), (np.array([0.1, 0.2, 0.1]), 0), (np.array([0, 0, 0.3]), 0.05)]  # size and radius
SCATTERS_M = {"among the hands": 0.25, "around the wearer": 0.6, "far": 3}
SPEED_M_S = 0.3  # along each axis, and in radians a second about each
CLIP_S = 5


def measure(pairs, scatter_m, is_moving):
    rng = np.random.default_rng(0)
    palms_m = np.concatenate([truth.palms_m for _, truth in pairs])
    centres_m = rng.choice(palms_m, ZONES) + rng.normal(0, scatter_m, (ZONES, 3))
    poses = [pose_from(rotation_from_vector(rng.normal(0, 1, 3)), centre_m) for centre_m in centres_m]
    zones = [Zone(str(n), pose, *SHAPES[n % len(SHAPES)]) for n, pose in enumerate(poses)]
    placement = None
    if is_moving:
        links = {zone.name: Link(zone.frame_T_zone, *rng.normal(0, SPEED_M_S, (2, 3))) for zone in zones}
        zones = [replace(zone, frame_T_zone=np.eye(4), frame=zone.name) for zone in zones]
        placement = Placement("room", "", None, links)
    forecaster = Forecaster("cpu", odometry="external", zones=Workspace("room", zones))
    frames = (replace(frame, head=Estimate(truth.world_T_camera), placement=placement) for frame, truth in pairs)
    results = [forecaster.step(frame) for frame in frames]
    body_ms, zones_ms = (np.median([result.stages_ms[stage] for result in results]) for stage in ("body", "zones"))
    clear = np.mean([result.zones.states.max(1) == ZoneState.CLEAR for result in results])
    return f"{zones_ms:.2f} ms ({clear:.0%} clear); the body {body_ms:.2f} ms"


if __name__ == "__main__":
    configure_process()
    stopwatch.perf_counter = time.thread_time
    clip = list(Scene(3, CLIP_S))
    for moving in (False, True):
        for name, scatter in SCATTERS_M.items():
            print(f"{ZONES} {'moving' if moving else 'standing'} zones {name}: {measure(clip, scatter, moving)}")

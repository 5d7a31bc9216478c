"""Whether the head's pose can be trusted.

usage: odometry.py coverage TUM_DIR    how often the truth is inside the stated 95% regions
       odometry.py shift [MINUTES]     how much of the time zones are usable, in rendered work with brief occlusions

Errors are against the truth since the first frame. TUM_DIR is a folder recording with a groundtruth.txt.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros import Forecaster, ZoneState
from ego_forecast_ros.geometry.poses import BODY_T_OPTICAL, Estimate, invert, pose_from, rotation_from_vector
from ego_forecast_ros.head.external import PoseTrack
from ego_forecast_ros.head.tracker import HeadTracker
from ego_forecast_ros.head.uncertainty import difference
from ego_forecast_ros.images.liveness import LivenessMonitor
from ego_forecast_ros.recordings.recording import open_recording
from ego_forecast_ros.recordings.tum import read_tum
from ego_forecast_ros.scene import trials
from ego_forecast_ros.scene.disturbances import blank_wall, carried_board, conveyor, covered_lens, passer_by, stepping
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.timing import FIRST_STAMP_NS, STEP_HZ, STEP_NS
from ego_forecast_ros.workspace.zones import Workspace, Zone

CHI2_95 = 7.815  # with three degrees of freedom
SIZE = (320, 240)
MASK_SIZE = (64, 48)

# Each is added to a four-second clip in which the wearer takes a step from 2 to 3.3 s.
CASES = {
    "healthy": None,
    "lens covered": covered_lens(1.9, 3.3),
    "blank wall": blank_wall(2.3, 2.9),
    "board, 40%": carried_board(0.4, 0.6, lifted_s=0.8),
    "board, 70%": carried_board(0.7, 0.45, lifted_s=0.8),
    "board, 95%": carried_board(0.95, 0.45, lifted_s=0.8),
    "board, 80%, from the start": carried_board(0.8, 0.45, lifted_s=-1),
    "belt, 2 cm/s": conveyor(0.02, 0.95, start_s=0.5),
    "belt, 20 cm/s": conveyor(-0.2, 0.95, start_s=1),
    "belt, 60 cm/s, from the start": conveyor(0.6, 0.6, start_s=0),
    "belt, towards the wearer": conveyor(0.1, 0.7, start_s=1, heading_rad=-np.pi / 2),
    "passer-by": passer_by(0.7, 0.6, 0.55, passes_s=2.5),
}
STEPS_M = {41: (0.5, 0, 0), 42: (-0.35, 0, 0.15)}  # by the scene's seed

CYCLE_S = 30  # this much work is rendered, and then repeated
SIDESTEP_M = 0.25
GLANCE_RAD = 0.3
OCCLUSION_PERIOD_S = 13  # shares no factor with the cycle, so that each occlusion meets another posture
OCCLUSIONS = [covered_lens(6, 6.3), blank_wall(6, 6.5), passer_by(1.2, 0.9, 0.5, passes_s=6)]
ZONE_M = (0.0, 0.9, -1.6)  # beyond the far edge of the table


class Errors:
    """Collects the poses of one or more runs."""

    def __init__(self):
        self.frames = 0
        self.without_fault = 0
        self._rows = []

    def add(self, estimate, true_pose, faults):
        self.frames += 1
        self.without_fault += not faults
        if estimate is None or not estimate.covariance.any():  # the first pose defines the world
            return
        error = difference(estimate.pose, true_pose).reshape(2, 3)
        blocks = estimate.covariance[:3, :3], estimate.covariance[3:, 3:]
        inside = [part @ np.linalg.solve(block, part) < CHI2_95 for part, block in zip(error, blocks, strict=True)]
        self._rows.append((*inside, not faults, np.linalg.norm(error[0]), blocks[0].trace() ** 0.5))

    def __str__(self):
        position, rotation, trusted, errors_m, sigmas_m = np.array(self._rows).T
        trusted = trusted > 0
        return (
            f"covered: position {position.mean():4.0%}, rotation {rotation.mean():4.0%}; "
            f"no fault in {self.without_fault} of {self.frames}, "
            f"with worst error {100 * errors_m[trusted].max():.1f} cm, "
            f"median sigma {100 * np.median(sigmas_m[trusted]):.1f} cm"
        )


def world_T_truth(first_true_pose):
    return BODY_T_OPTICAL @ invert(first_true_pose)


def real_coverage(folder):
    truth = PoseTrack(kept=np.inf)
    for stamp_ns, pose in read_tum(folder / "groundtruth.txt"):
        truth.add(stamp_ns, None if pose is None else Estimate(pose))
    frames = [frame for frame in open_recording(folder) if truth.at(frame.stamp_ns)]
    alignment = world_T_truth(truth.at(frames[0].stamp_ns).pose)
    tracker = HeadTracker("features", None)
    liveness = LivenessMonitor()
    errors = Errors()
    for frame in frames:
        head = tracker.step(frame, np.zeros(MASK_SIZE[::-1], bool), liveness.step(frame))
        errors.add(head.in_world, alignment @ truth.at(frame.stamp_ns).pose, head.faults)
    print(f"{folder.name + ' (real)':32}{errors}", flush=True)


def rendered_coverage():
    """The hand masks are the true ones, which leave the sleeves unmasked."""
    clips = [list(trials.play(Scene(seed, 4, size=SIZE), stepping(step_m, 2, 1.3))) for seed, step_m in STEPS_M.items()]
    for name, disturb in CASES.items():
        errors = Errors()
        for clip in clips:
            tracker = HeadTracker("features", None)
            liveness = LivenessMonitor()
            alignment = world_T_truth(clip[0][1].world_T_camera)
            for index, (frame, truth) in enumerate(clip):
                seen = disturb(index / STEP_HZ, frame, truth) if disturb else frame
                hands = cv2.resize(truth.hand_mask, MASK_SIZE, interpolation=cv2.INTER_NEAREST) > 0
                head = tracker.step(seen, hands, liveness.step(seen))
                errors.add(head.in_world, alignment @ truth.world_T_camera, head.faults)
        print(f"{name:32}{errors}", flush=True)


def working(scene, time_s):
    """The scripted reaches, forwards and then backwards, while the wearer moves along the bench and glances aside."""
    posture = scene.motion.at(min(time_s, CYCLE_S - time_s))
    phase_rad = 2 * np.pi * time_s / CYCLE_S
    offset_m = np.array([SIDESTEP_M * np.sin(phase_rad), 0, 0])
    glance = rotation_from_vector(GLANCE_RAD * np.sin(4 * phase_rad) ** 5 * UP)
    head = pose_from(glance @ posture.world_T_head[:3, :3], posture.world_T_head[:3, 3] + offset_m)
    return posture._replace(world_T_head=head, palms_m=posture.palms_m + offset_m)


def shift(minutes):
    scene = Scene(43, CYCLE_S, size=SIZE)
    cycle = list(trials.play(scene, lambda time_s: working(scene, time_s)))
    alignment = world_T_truth(cycle[0][1].world_T_camera)
    zone = Zone("robot", alignment @ pose_from(np.eye(3), ZONE_M), np.zeros(3), radius_m=0.15)
    forecaster = Forecaster(zones=Workspace("ego_odom", [zone]))
    counts = Counter()
    frames_per_minute = 60 * STEP_HZ
    for minute in range(minutes):
        errors = Errors()
        for index in range(minute * frames_per_minute, (minute + 1) * frames_per_minute):
            frame, truth = cycle[index % len(cycle)]
            period, time_s = divmod(index / STEP_HZ, OCCLUSION_PERIOD_S)
            occlude = OCCLUSIONS[int(period) % len(OCCLUSIONS)]
            frame = occlude(time_s, replace(frame, stamp_ns=FIRST_STAMP_NS + index * STEP_NS), truth)
            result = forecaster.track(frame)
            head = None if result.world_T_camera is None else Estimate(result.world_T_camera, result.pose_covariance)
            errors.add(head, alignment @ truth.world_T_camera, result.faults)
            state = result.zones.summary(0).state
            counts["no fault"] += not result.faults
            counts["zone usable"] += state != ZoneState.UNKNOWN
            counts["zone clear"] += state == ZoneState.CLEAR
            counts.update(fault.cause.value for fault in result.faults)
        frames = (minute + 1) * frames_per_minute
        print(f"minute {minute + 1}: {errors}")
        print("  so far:", ", ".join(f"{name} {count / frames:.1%}" for name, count in counts.items()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("coverage").add_argument("folder", type=Path)
    commands.add_parser("shift").add_argument("minutes", type=int, nargs="?", default=10)
    arguments = parser.parse_args()
    configure_process()
    if arguments.command == "shift":
        shift(arguments.minutes)
    else:
        real_coverage(arguments.folder)
        rendered_coverage()

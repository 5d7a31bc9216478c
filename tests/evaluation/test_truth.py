"""Motion capture's dropouts and mistakes, on the scene's scripted motion seen by a simulated forecaster."""

import re
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ego_forecast_ros import EgoForecastError
from ego_forecast_ros.evaluation.frame_record import FrameRecord
from ego_forecast_ros.evaluation.scorer import Scorer
from ego_forecast_ros.evaluation.truth import MotionCapture
from ego_forecast_ros.evaluation.truth_agreement import MAX_SAMPLES, Observer
from ego_forecast_ros.evaluation.truth_diagnosis import Tracks
from ego_forecast_ros.evaluation.truth_tracks import TruthTrack
from ego_forecast_ros.geometry.poses import (
    BODY_T_OPTICAL,
    invert,
    pose_from,
    quaternion_from_rotation,
    rotation_from_quaternion,
    rotation_from_vector,
    transform,
    unit,
)
from ego_forecast_ros.head.external import parse_mount
from ego_forecast_ros.scene.motion import SEATED_TABLE_TOP_M, ScriptedMotion

from helpers import at, row, stamp

FRAMES = 210
TARGETS_M = SEATED_TABLE_TOP_M + np.array([[-0.3, 0, -0.1], [-0.1, 0, -0.2], [0.15, 0, -0.15], [0.3, 0, 0]])
LAB_T_SCENE = pose_from(rotation_from_vector([1.2, 0.3, -0.8]), [1.5, -2, 0.4])
FORECAST_BIAS_M = np.array([0.01, 0, 0])
BODIES = ("head", "left", "right")
HANDS = BODIES[1:]
DROPOUT = range(60, 110)


@dataclass(frozen=True)
class Take:
    """Each body's true poses in the lab's frame, at 30 Hz. They go on for a second after the last frame."""

    head: np.ndarray
    left: np.ndarray
    right: np.ndarray

    def changed(self, change, bodies=BODIES):
        return replace(self, **{body: np.array([change(pose) for pose in getattr(self, body)]) for body in bodies})

    def stamped(self, bodies=BODIES):
        return {body: [(stamp(index), pose) for index, pose in enumerate(getattr(self, body))] for body in bodies}


@cache
def scripted(seed=0):
    motion = ScriptedMotion(np.random.default_rng(seed), TARGETS_M, FRAMES / 30 + 1)
    postures = [motion.at(index / 30) for index in range(FRAMES + 31)]
    head = [posture.world_T_head for posture in postures]
    left, right = ([at(*posture.palms_m[hand]) for posture in postures] for hand in (0, 1))
    return Take(LAB_T_SCENE @ head, LAB_T_SCENE @ left, LAB_T_SCENE @ right)


def jitter(rng, translation_m, rotation_rad):
    return pose_from(rotation_from_vector(rng.normal(0, rotation_rad, 3)), rng.normal(0, translation_m, 3))


def perceive(take, drift_m=0.0003, slip=None):
    """Records of a forecaster whose odometry drifts, by `slip` too in each frame, and which is always 1 cm off."""
    rng = np.random.default_rng(0)
    palms_m = np.stack([take.left[:, :3, 3], take.right[:, :3, 3]])
    odom_T_camera = np.eye(4)
    for index in range(FRAMES):
        motion = invert(take.head[max(index - 1, 0)]) @ take.head[index]
        odom_T_camera = odom_T_camera @ motion @ jitter(rng, drift_m, drift_m)
        if slip:
            odom_T_camera = odom_T_camera @ slip(index)
        paths_m = transform(odom_T_camera @ invert(take.head[index]), palms_m[:, index : index + 31])
        paths_m[:, 0] += rng.normal(0, 0.002, (2, 3))
        paths_m[:, 1:] += FORECAST_BIAS_M
        covariances_m2 = np.tile(0.01**2 * np.eye(3), (2, 30, 1, 1))
        yield FrameRecord(stamp(index), ("forecast",) * 2, paths_m, covariances_m2, world_T_camera=odom_T_camera)


def capture_of(sources, mount=None):
    head, *hands = (TruthTrack(body, sources[body]) if body in sources else None for body in BODIES)
    return MotionCapture(Tracks(head, hands, np.eye(4) if mount is None else mount))


def check(records, sources, mount=None):
    capture = capture_of(sources, mount)
    for record in records:
        capture.apply(record)
    return capture.check()


def score(records, sources):
    capture = capture_of(sources)
    scorer = Scorer()
    for record in records:
        capture.apply(record)
        scorer.add(record)
    scorer.finish()
    return scorer.summary()["world"], capture.check()


def at_one_second(world, method, key):
    return row(world["rows"], method=method, horizon_s=1.0)[key]["value"]


def with_dropout(poses, kind):
    if kind == "gap":
        return poses[: DROPOUT.start] + poses[DROPOUT.stop :]
    last_pose = poses[DROPOUT.start - 1][1]
    filler = {"invalid": None, "zeros": np.eye(4), "sentinel": at(9999, 9999, 9999), "held": last_pose}[kind]
    return [(stamp_ns, filler if index in DROPOUT else pose) for index, (stamp_ns, pose) in enumerate(poses)]


@pytest.mark.parametrize("kind", ["gap", "invalid", "zeros", "sentinel", "held"])
@pytest.mark.parametrize("body", ["head", "right"])
def test_dropouts_are_left_out_and_counted(body, kind):
    sources = scripted().stamped()
    sources[body] = with_dropout(sources[body], kind)
    world, notes = score(perceive(scripted()), sources)
    assert world["missed"] == 0
    assert at_one_second(world, "forecast", "coverage") == 1
    assert at_one_second(world, "forecast", "ade") == pytest.approx(0.01)
    (note,) = notes
    assert re.match(f"the true {body}.* is missing in {len(DROPOUT)} of {FRAMES} frames", note)


def test_a_dropout_neither_hides_real_misses_nor_weakens_the_baselines():
    steady = Take(
        head=np.tile(np.eye(4), (FRAMES + 31, 1, 1)),
        left=np.array([at(-0.1, 0.002 * index, 0.5) for index in range(FRAMES + 31)]),
        right=np.array([at(0.2, 0.002 * index, 0.5) for index in range(FRAMES + 31)]),
    )
    sources = steady.stamped(["head"])
    sources["head"] = [entry for index, entry in enumerate(sources["head"]) if index % 20 not in range(5, 10)]
    records = list(perceive(steady, drift_m=0))
    for record in records:
        record.paths_m[:, 0] = record.paths_m[:, 1] - FORECAST_BIAS_M - (0, 0.002, 0)  # without noise
    world, _ = score(map(replace, records[5:]), sources)
    assert at_one_second(world, "constant velocity", "ade") == pytest.approx(0, abs=1e-6)

    records[115] = FrameRecord(stamp(115))  # dropped while the truth is there
    records[127] = FrameRecord(stamp(127))  # and while it is not
    assert score(records, sources)[0]["missed"] == 2


def test_truth_that_starts_late_or_freezes_for_good_is_scored_where_it_exists():
    sources = scripted().stamped()
    sources["head"] = sources["head"][40:]
    sources["left"] = [
        (stamp_ns, scripted().left[min(index, 149)]) for index, (stamp_ns, _) in enumerate(sources["left"])
    ]
    world, notes = score(perceive(scripted()), sources)
    assert at_one_second(world, "forecast", "ade") == pytest.approx(0.01)
    assert "head is missing in 40 of" in notes[0]
    assert "left palm is missing in 60 of" in notes[1]


def test_a_body_at_rest_is_no_dropout():
    times_s = np.arange(120) / 30
    heights_m = 0.2 * np.sin(np.pi * (times_s - 1).clip(0, 3) / 6) ** 2  # rests for a second, then rises gently
    track = TruthTrack("hand", [(stamp(index), at(z=height_m)) for index, height_m in enumerate(heights_m)])
    assert np.isfinite(track.sample(1 + times_s[:-1])).all()


def test_forecasts_recorded_without_their_pose_are_left_out():
    records = list(perceive(scripted()))
    for record in records[50:60]:
        record.world_T_camera = None
    world, notes = score(records, scripted().stamped())
    assert world["missed"] == 0
    assert "`odom` is missing in 10 of" in notes[0]
    with pytest.raises(EgoForecastError, match="needs the node's `odom`"):
        check((replace(record, world_T_camera=None) for record in perceive(scripted())), scripted().stamped())


def scaled(factor):
    return lambda pose: pose_from(pose[:3, :3], factor * pose[:3, 3])


def scalar_first(pose):
    """The pose that is read from a file whose quaternions are w x y z."""
    return pose_from(rotation_from_quaternion(np.roll(quaternion_from_rotation(pose[:3, :3]), 1)), pose[:3, 3])


def left_handed(pose):
    flip = np.diag([1.0, -1, 1, 1])
    return flip @ pose @ flip


def refusal(sources, mount=None, seed=0):
    with pytest.raises(EgoForecastError) as raised:
        check(perceive(scripted(seed)), sources, mount)
    return str(raised.value)


@pytest.mark.parametrize("bodies", [BODIES, ["head"]], ids=["with palms", "head alone"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (scaled(1000), "in millimetres"),
        (scaled(100), "in centimetres"),
        (scalar_first, "order w x y z"),
        (invert, "inverted"),
        (left_handed, "left-handed"),
    ],
    ids=["mm", "cm", "wxyz", "inverted", "left-handed"],
)
def test_a_wrong_convention_is_named(bodies, change, cause):
    message = refusal(scripted().changed(change).stamped(bodies))
    assert cause in message
    assert message.count("must") == 1, "nothing else is blamed"
    assert "--mount" not in message


def test_a_mistake_in_only_some_sources_is_placed():
    assert "the palms' positions are in millimetres" in refusal(scripted().changed(scaled(1000), HANDS).stamped())
    assert "the head's poses are inverted" in refusal(scripted().changed(invert, ["head"]).stamped())
    assert "out of reach" in refusal(scripted().changed(scaled(1000), ["left"]).stamped())


def test_mistakes_are_named_together():
    message = refusal(scripted().changed(scaled(1000)).changed(scalar_first).stamped())
    assert "millimetres" in message
    assert "w x y z" in message


@pytest.mark.parametrize("bodies", [BODIES, ["head"]], ids=["with palms", "head alone"])
def test_a_missing_mount_is_named_with_one_that_is_accepted(bodies):
    mount = at(0.08, 0, -0.05) @ BODY_T_OPTICAL
    sources = scripted().changed(lambda pose: pose @ invert(mount), ["head"]).stamped(bodies)
    assert check(perceive(scripted()), sources, mount) == []
    suggestion = re.search(r'--mount is missing or wrong.*"(.*)"', refusal(sources))[1]
    assert check(perceive(scripted()), sources, parse_mount(suggestion)) == []


def test_a_mount_in_the_wrong_units_is_named():
    assert "--mount is missing or wrong" in refusal(scripted().stamped(), mount=at(5, 0, 8))


def test_swapped_hands_are_named():
    swapped = replace(scripted(), left=scripted().right, right=scripted().left)
    assert "are swapped" in refusal(swapped.stamped())
    assert "are swapped" in refusal(swapped.stamped(["head", "left"]))


def delayed(sources, offset_s, bodies=BODIES):
    offset_ns = round(offset_s * 1e9)
    late = {
        body: [(stamp_ns + offset_ns, pose) for stamp_ns, pose in sources[body]] for body in sources if body in bodies
    }
    return sources | late


@pytest.mark.parametrize(
    ("bodies", "shifted", "offset_s", "cause"),
    [
        (BODIES, BODIES, 0.3, "its clock is about 0.30 s ahead of"),
        (BODIES, HANDS, -0.5, "the palms' clock is about 0.50 s behind"),
        (["head"], BODIES, 2, "its clock is about 2.00 s ahead of"),
        (BODIES, BODIES, 1.7e9, "another clock"),
        (BODIES, ["right"], -3600, "right runs from .* another clock"),
    ],
)
def test_another_clock_is_named(bodies, shifted, offset_s, cause):
    assert re.search(cause, refusal(delayed(scripted().stamped(bodies), offset_s, shifted)))


def test_palms_in_another_world_than_the_head_are_refused():
    moved = scripted().changed(lambda pose: at(z=0.7) @ pose, HANDS)
    assert re.search("one world frame|--mount", refusal(moved.stamped()))


def test_the_head_of_another_recording_is_refused():
    wandering = np.array([at(0.2 * np.sin(index / 9), yaw_rad=0.4 * np.sin(index / 14)) for index in range(FRAMES)])
    assert "moves otherwise than the camera did" in refusal(replace(scripted(), head=wandering).stamped(["head"]))


def test_a_source_without_usable_poses_is_refused():
    sources = scripted().stamped()
    assert "unit quaternion" in refusal(sources | {"left": [(stamp(0), None)]})
    sparse = [(stamp_ns + 10**6, pose) for stamp_ns, pose in sources["head"][::10]]
    assert "at most 0.12 s apart" in refusal(sources | {"head": sparse})


def imperfect(take, rng, bodies):
    """Right truth as a lab delivers it: noisy, drifting, late, with a rough mount and markers off the palms."""
    mount_error = pose_from(rotation_from_vector(0.09 * unit(rng.normal(size=3))), 0.04 * unit(rng.normal(size=3)))
    take = take.changed(lambda pose: pose @ mount_error, ["head"])
    for hand in HANDS:
        marker = at(*rng.uniform(0, 0.08) * unit(rng.normal(size=3)))
        take = take.changed(lambda pose, marker=marker: pose @ marker, [hand])
    drift = np.array([at(0.005 * index / 30) for index in range(len(take.head))])
    take = Take(drift @ take.head, drift @ take.left, drift @ take.right)
    take = take.changed(lambda pose: pose @ jitter(rng, 0.002, 0.004))
    return delayed(take.stamped(bodies), rng.uniform(-0.06, 0.06))


@settings(max_examples=12)
@given(st.integers(0, 1000), st.sampled_from([BODIES, ("head",), ("head", "right")]), st.booleans())
def test_right_truth_with_ordinary_errors_is_never_refused(seed, bodies, is_still):
    take = scripted(seed % 3)
    if is_still:
        take = Take(*(np.tile(poses[0], (len(poses), 1, 1)) for poses in (take.head, take.left, take.right)))
    notes = check(perceive(take, drift_m=0.001), imperfect(take, np.random.default_rng(seed), bodies))
    assert not any("too little" in note for note in notes)


def test_right_truth_is_not_blamed_for_the_forecasters_faults():
    def locked_for_a_while(index):
        return at(0.01) if 60 < index < 110 else np.eye(4)

    notes = check(perceive(scripted(), slip=locked_for_a_while), scripted().stamped(["head"]))
    assert all("the odometry's motion differs" in note for note in notes)
    (note,) = check(perceive(scripted(), slip=lambda _: at(0.01)), scripted().stamped())
    assert "the odometry's motion differs" in note

    confused = list(perceive(scripted()))
    for record in confused[:60]:
        record.paths_m = record.paths_m[::-1]
    assert check(confused, scripted().stamped()) == []


def test_observations_cover_a_long_recording_in_bounded_memory():
    observer = Observer()
    for index in range(3000):
        observer.add(FrameRecord(stamp(index, rate_hz=10), ("not seen",) * 2, world_T_camera=np.eye(4)))
    times_s = observer.observations().times_s
    assert MAX_SAMPLES / 2 <= len(times_s) <= MAX_SAMPLES
    assert np.diff([1, *times_s, 301]).max() < 1

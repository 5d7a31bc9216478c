from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ego_forecast_ros import Cause, Estimate, Forecaster, Frame, Intrinsics, TrackState, ZoneState, open_recording
from ego_forecast_ros.images.liveness import LivenessMonitor
from ego_forecast_ros.workspace.zones import Workspace, Zone

from helpers import at, stamp

FAR_ZONE = Workspace("world", [Zone("far", at(9), np.zeros(3), 0.1)])
STREAMS = {"rgb": Cause.REPEATED_COLOUR, "depth_m": Cause.REPEATED_DEPTH}


def still_scene(index, rate_hz=30):
    """A motionless view whose only change is one level of sensor noise, with most of its depth missing."""
    view, noise = np.random.default_rng(0), np.random.default_rng(index + 1)
    rgb = view.integers(40, 200, (48, 64, 3), np.uint8) + noise.integers(0, 2, (48, 64, 3), np.uint8)
    depth_m = (1 + 0.001 * noise.integers(0, 2, (48, 64))) * view.choice([1, 0, np.nan, np.inf], (48, 64))
    return Frame(stamp(index, rate_hz), rgb, depth_m, Intrinsics(50, 50, 32, 24))


def causes(frames):
    monitor = LivenessMonitor()
    return [{fault.cause for fault in (*health.faults, *health.warnings)} for health in map(monitor.step, frames)]


@given(st.sampled_from(list(STREAMS)), st.integers(1, 20), st.integers(3, 120))
def test_buffers_going_round_are_named_within_the_limit(stream, buffers, rate_hz):
    frames = [still_scene(index, rate_hz) for index in range(30 + rate_hz)]
    for index in range(25, len(frames)):
        frames[index] = replace(frames[index], **{stream: getattr(frames[index - buffers], stream)})
    found = causes(frames)
    assert not any(found[:25])
    assert all(each == {STREAMS[stream]} for each in found[24 + int(0.35 * rate_hz) :])


def test_one_fresh_buffer_among_stale_ones_is_not_a_live_camera():
    frames = [replace(still_scene(n if n % 4 == 0 else n % 4), stamp_ns=stamp(n)) for n in range(40)]
    assert all(set(STREAMS.values()) == each for each in causes(frames)[11:])


def test_a_clock_drawn_on_a_frozen_picture_does_not_hide_it(frames):
    stamped = []
    for index, frame in enumerate(frames[:15]):
        rgb = cv2.putText(frames[0].rgb.copy(), f"12:00:{index * 37:03}", (5, 15), 0, 0.5, (255, 255, 255))
        stamped.append(replace(frame, rgb=rgb))
    assert causes(stamped)[-1] == {Cause.REPEATED_COLOUR}


@pytest.mark.parametrize("noise_levels", [2, 6])
def test_noise_on_a_frozen_picture_does_not_hide_it_once_something_moves_in_depth(frames, noise_levels):
    rng = np.random.default_rng(0)
    still = frames[0]

    def noisy(index):
        rgb = (still.rgb + rng.normal(0, noise_levels, still.rgb.shape)).clip(0, 255).astype(np.uint8)
        depth_m = still.depth_m * rng.normal(1, 0.005, still.depth_m.shape)
        if index >= 10:
            depth_m[20:70, 20:70] = 0.3
        return replace(still, stamp_ns=stamp(index), rgb=rgb, depth_m=depth_m)

    assert causes(map(noisy, range(14))) == [set()] * 10 + [{Cause.REPEATED_COLOUR}] * 4


def test_depth_at_half_the_colour_s_rate_is_live():
    assert not any(causes(replace(still_scene(n), depth_m=still_scene(n // 2).depth_m) for n in range(60)))


def test_real_cameras_are_live(data):
    assert not any(causes(open_recording(data / "odometry")))
    for path in sorted((data / "video/train").glob("*.mp4"))[::40]:
        assert set().union(*causes(open_recording(path))) == {Cause.NO_DEPTH}


@pytest.mark.parametrize("stream", list(STREAMS))
def test_a_frozen_stream_withdraws_3d_and_zones_but_not_masks_until_it_thaws(rendered, stream):
    forecaster, results = Forecaster("cpu", odometry="external", zones=FAR_ZONE), []
    for index, (frame, truth) in enumerate(rendered[:36]):
        source = rendered[5][0] if 5 <= index < 20 else frame
        frame = replace(frame, head=Estimate(truth.world_T_camera), **{stream: getattr(source, stream)})
        results.append(forecaster.step(frame))
    for result in results[15:20]:
        assert result.trajectories.states == (TrackState.STALE,) * 2
        assert np.isnan(result.trajectories.positions_m).all()
        assert np.isnan(result.palms_m).all()
        assert [fault.cause for fault in result.faults] == [STREAMS[stream]]
        assert result.zones.summary(0)[:3:2] == (ZoneState.UNKNOWN, STREAMS[stream].value)
        assert result.hand_mask.any()
        assert result.future_masks.max() > 0.5
    for result in (results[4], results[-1]):
        assert result.trajectories.states == (TrackState.FORECAST,) * 2
        assert result.zones.summary(0).state == ZoneState.CLEAR


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: {"rgb": frame.rgb // 64}, Cause.LENS_COVERED),
        (lambda frame: {"rgb": frame.rgb | 254}, Cause.LENS_COVERED),
        (lambda frame: {"depth_m": frame.depth_m * np.nan}, Cause.NO_DEPTH),
        (lambda frame: {"depth_m": None}, Cause.NO_DEPTH),
    ],
)
def test_a_blind_camera_clears_nothing_even_with_a_true_pose(rendered, change, cause):
    frame, truth = rendered[0]
    forecaster = Forecaster("cpu", odometry="external", zones=FAR_ZONE)
    result = forecaster.track(replace(frame, head=Estimate(truth.world_T_camera), **change(frame)))
    assert [fault.cause for fault in result.faults] == [cause]
    assert result.zones.summary(0).state == ZoneState.UNKNOWN


@pytest.mark.parametrize(
    ("lost", "jitter_ms", "warned"), [(0.3, 2, True), (0.6, 2, True), (0.03, 2, False), (0, 6, False)]
)
def test_lost_frames_are_counted_from_the_stamps(lost, jitter_ms, warned):
    rng = np.random.default_rng(0)
    frames = [still_scene(index) for index in range(300) if rng.random() > lost]
    frames = [replace(f, stamp_ns=f.stamp_ns + round(1e6 * rng.uniform(-jitter_ms, jitter_ms))) for f in frames]
    assert {Cause.FRAMES_LOST in each for each in causes(frames)[-60:]} == {warned}


def test_a_distant_view_leaves_the_depth_unit_in_doubt_only_until_something_has_come_near():
    monitor = LivenessMonitor()
    frames = [still_scene(index) for index in range(20)]
    scales = [10, 1, 10, *[1] * 15, 10, 10]
    scaled = [replace(frame, depth_m=scale * frame.depth_m) for frame, scale in zip(frames, scales, strict=True)]
    in_doubt = [Cause.DEPTH_UNIT in dict(monitor.step(frame).faults) for frame in scaled]
    assert in_doubt == [True, False, True] + [False] * 17

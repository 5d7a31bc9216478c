"""The overlay's legend and time marks, and the outcomes that are added to it offline."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ego_forecast_ros import TrackState
from ego_forecast_ros.drawing.canvas import Canvas
from ego_forecast_ros.drawing.hindsight import MAX_HELD, Hindsight
from ego_forecast_ros.drawing.overlay import HAND_COLOURS, draw_overlay, draw_time_marks
from ego_forecast_ros.trajectories.types import Trajectories

from helpers import at, stamp

LEGEND_PX = 42


def blank(frame):
    return np.zeros_like(frame.rgb)


def test_the_legend_is_on_every_overlay_but_that_of_a_frame_too_small_for_it(frames, results):
    dark = replace(frames[0], rgb=np.zeros((480, 640, 3), np.uint8), depth_m=None, intrinsics=None)
    no_palms = {"palms_px": np.full((2, 2), np.nan), "future_palms_px": np.full((2, 30, 2), np.nan)}
    empty = replace(
        results[0], hand_mask=0 * results[0].hand_mask, future_masks=0 * results[0].future_masks, **no_palms
    )
    cells = draw_overlay(dark, empty)[-LEGEND_PX:].reshape(2, LEGEND_PX // 2, 4, 160, 3).max((1, 3, 4))
    assert (cells.ravel() > 200).tolist() == [True] * 6 + [False] * 2
    assert not draw_overlay(replace(dark, rgb=dark.rgb[:240, :320]), empty)[-LEGEND_PX:].any()


@pytest.mark.parametrize(("px_per_step", "marked_steps"), [(10, [15, 30]), (0.8, [30]), (0.1, [])])
def test_time_marks_lie_at_their_steps_unless_they_would_crowd(px_per_step, marked_steps):
    paths_px = np.full((2, 31, 2), np.nan)
    paths_px[1] = 100 + np.arange(31)[:, None] * [px_per_step, 0]
    canvas = Canvas(np.zeros((480, 640, 3), np.uint8), (640, 480))
    draw_time_marks(canvas, paths_px)
    colours = {step: tuple(canvas.image[100, round(100 + step * px_per_step)]) for step in (15, 30)}
    assert [step for step, colour in colours.items() if colour == HAND_COLOURS[1]] == marked_steps


def sliding(frame, result, index, rate_hz, state):
    """The right palm travels along x at 0.1 m/s, half a metre away, and the camera follows it."""
    x_m = 0.1 * index / rate_hz
    centre_px = [frame.intrinsics.cx, frame.intrinsics.cy]
    return replace(frame, stamp_ns=stamp(index, rate_hz)), replace(
        result,
        world_T_camera=at(x_m, 0, 0),
        palms_m=np.array([[np.nan] * 3, [x_m, 0, 0.5]]),
        palms_px=np.array([[np.nan] * 2, centre_px]),
        future_palms_px=np.full((2, 30, 2), np.nan),
        trajectories=Trajectories((TrackState.NOT_SEEN, state)),
        faults=(),
    )


@pytest.mark.parametrize("rate_hz", [15, 30, 60])
@pytest.mark.parametrize(
    ("state", "lost_s", "travel_m"),
    [(TrackState.FORECAST, 9, 0.1), (TrackState.FORECAST, 0.65, 0.06), (TrackState.NO_DEPTH, 9, 0)],
)
def test_the_outcome_is_drawn_where_the_palm_went(frames, results, rate_hz, state, lost_s, travel_m):
    hindsight, overlay, pictures = Hindsight(), blank(frames[0]), []
    for index in range(rate_hz + 2):
        frame, result = sliding(frames[0], results[0], index, rate_hz, state)
        if index == round(lost_s * rate_hz):
            result = replace(result, world_T_camera=None, trajectories=Trajectories((TrackState.ODOMETRY_LOST,) * 2))
        pictures += hindsight.add(frame, result, overlay)
    lens = frames[0].intrinsics
    furthest_px = np.flatnonzero(pictures[0][1][round(lens.cy), :, 0] > 200).max()
    assert furthest_px == pytest.approx(lens.cx + lens.fx * travel_m / 0.5, abs=6)
    assert not overlay.any()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from([-50, 0, 1, 33, 300, 5000]), st.integers(1, 110)), max_size=3))
def test_every_overlay_comes_back_once_and_in_order_and_few_are_held(frames, results, runs):
    intervals_ms = [interval_ms for interval_ms, count in runs for _ in range(count)]
    stamps_ns = (10**12 + 10**6 * np.cumsum(intervals_ms, dtype=int)).tolist()
    hindsight, pictures = Hindsight(), []
    for added, stamp_ns in enumerate(stamps_ns, start=1):
        pictures += hindsight.add(replace(frames[40], stamp_ns=stamp_ns), results[40], np.zeros((8, 8, 3), np.uint8))
        assert added - len(pictures) <= MAX_HELD
    assert_array_equal([stamp_ns for stamp_ns, _ in pictures + hindsight.finish()], stamps_ns)

"""EgoGAN's inputs, for training and inference alike. All are on the segmenter's grid."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from ego_forecast_ros.hands.finder import Hands
from ego_forecast_ros.networks.shapes import (
    FRAME_CHANNELS,
    GRID_SIZE,
    PAST_AGES_STEPS,
    PLACES,
)
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ, is_contiguous, to_steps
from ego_forecast_ros.support.windows import RingBuffer

HABIT_S, HABIT_GAINS = 4.0, np.array([1, 1, 5, 5], np.float32)[:, None, None]
MAX_FLOW_CELLS = 3.0
MASK_THRESHOLD = 0.35  # where a probability is drawn or scored as a mask


class Flow:
    """Each frame's optical flow (2, 48, 64), in cells per thirtieth of a second."""

    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)
        self._flow.setPatchStride(6)
        self._stamp_ns: int | None = None
        self._grey = np.zeros(0, np.uint8)

    def step(self, stamp_ns: int, grey: np.ndarray) -> np.ndarray:
        flow = np.zeros((2, *grey.shape), np.float32)
        if self._stamp_ns is not None and is_contiguous(self._stamp_ns, stamp_ns):
            steps = (stamp_ns - self._stamp_ns) * STEP_HZ / NS_PER_S
            backward = self._flow.calc(grey, self._grey, None)  # type: ignore[call-overload]
            flow[:] = (backward.transpose(2, 0, 1) / -steps).clip(-MAX_FLOW_CELLS, MAX_FLOW_CELLS)
        self._stamp_ns, self._grey = stamp_ns, grey
        return flow


def frame_features(hands: Hands, flow: np.ndarray) -> np.ndarray:
    return np.concatenate([hands.probabilities, flow], dtype=np.float32)


class Habit:
    """A fading average of the frames' features: where the hands usually are, and the head's net turn."""

    def __init__(self) -> None:
        self._stamp_ns: int | None = None
        self._mean, self._seconds = np.zeros((FRAME_CHANNELS, *GRID_SIZE[::-1]), np.float32), 0.0

    def step(self, stamp_ns: int, features: np.ndarray) -> np.ndarray:
        elapsed_s = (stamp_ns - (self._stamp_ns or 0)) / NS_PER_S
        if not is_contiguous(self._stamp_ns, stamp_ns):
            elapsed_s, self._seconds = 1 / STEP_HZ, 0
        self._stamp_ns, self._seconds = stamp_ns, min(self._seconds + elapsed_s, HABIT_S)
        cv2.accumulateWeighted(features.reshape(1, -1), self._mean.reshape(1, -1), elapsed_s / self._seconds)
        return self._mean * HABIT_GAINS


class PastFeatures:
    """`hold` puts each frame's features where the network will read them."""

    def __init__(self, hold: Callable[[np.ndarray], Any] = np.asarray) -> None:
        self._hold, self._habit, self._window = hold, Habit(), RingBuffer(PAST_AGES_STEPS)

    def step(self, stamp_ns: int, hands: Hands, flow: np.ndarray) -> list[Any]:
        """Return six of (4, 48, 64): the habit, and then the features at each of PAST_AGES_STEPS."""
        features = frame_features(hands, flow)
        return [self._habit.step(stamp_ns, features), *self._window.add(stamp_ns, self._hold(features))]


def input_parts(past: Any, masks: np.ndarray, palm_offsets: np.ndarray, config: dict[str, Any]) -> list[Any]:
    """What an EgoGAN reads of the past, then each current mask carried along its palm's forecast (2, 30, 2)."""
    carried = carry(masks, palm_offsets, config["horizons_s"]).reshape(-1, *masks.shape[1:])
    return [PLACES, *past, carried] if config.get("habit") else [*past[1:], carried]


def assemble(past: np.ndarray, palm_offsets: np.ndarray, config: dict[str, Any]) -> np.ndarray:
    return np.concatenate(input_parts(past, past[-1, :2], palm_offsets, config), dtype=np.float32)


def carry(masks: np.ndarray, palm_offsets: np.ndarray, horizons_s: Sequence[float]) -> np.ndarray:
    """Shift each hand's mask by its palm's offset at each horizon, or at the last one known. Returns (3, 2, 48, 64)."""
    carried = np.empty((len(horizons_s), *masks.shape), np.float32)
    for hand, offsets in enumerate(palm_offsets):
        known = int(np.count_nonzero(~np.isnan(offsets[:, 0])))
        for n, step in enumerate(to_steps(horizons_s)):
            x, y = offsets[min(step, known) - 1] * GRID_SIZE if known else (0.0, 0.0)
            warp = np.array([[1, 0, x], [0, 1, y]])
            cv2.warpAffine(masks[hand], warp, GRID_SIZE, carried[n, hand], borderMode=cv2.BORDER_REPLICATE)
    return carried

"""Moments for `realtime` EgoGAN to learn from: cut from any clip, or given by a dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from ego_forecast_ros.evaluation.datasets.base import MaskClip
from ego_forecast_ros.evaluation.datasets.replay import replay
from ego_forecast_ros.masks.features import Habit, assemble
from ego_forecast_ros.masks.head_motion import background_flow, flow_from_paper, realtime_motion, resize_maps
from ego_forecast_ros.masks.split import split_by_hand
from ego_forecast_ros.networks.shapes import GRID_SIZE, MOTION_SIZE, PAST_AGES_STEPS
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS, NS_PER_S, STEP_HZ, STEP_NS
from ego_forecast_ros.training.clip_data import Clip
from ego_forecast_ros.trajectories.forecaster import ImageForecaster

MAX_ZOOM = 2.2


class Moment(NamedTuple):
    past: np.ndarray  # (6, 4, 48, 64) float16
    palm_offsets: np.ndarray  # (2, 30, 2), as forecast live
    masks: np.ndarray  # (3, 2, 48, 64) float16, in the future
    flow: np.ndarray  # (30, 2, 3, 4), of the future background


class Moments(NamedTuple):
    """One clip's."""

    at: Callable[[int], Moment]
    length: int


def cut_moments(clip: Clip, usst_image: Network) -> Moments:
    forecaster = ImageForecaster(usst_image)
    offsets = [forecaster.step(n * NS_PER_S // STEP_HZ, palms) for n, palms in enumerate(clip.palms)]
    features = clip.features.astype(np.float32)
    flow = background_flow(features[:, 2:], features[:, :2].sum(1, keepdims=True), MOTION_SIZE)
    habit = Habit()
    habits = [habit.step(n * STEP_NS, each).astype(np.float16) for n, each in enumerate(features[:-FUTURE_STEPS])]

    def at(now: int) -> Moment:
        past, future = clip.features[np.maximum(now - PAST_AGES_STEPS, 0)], np.add(now, MASK_HORIZON_STEPS)
        past = np.concatenate([habits[now][None], past])
        return Moment(past, offsets[now], clip.features[future, :2], flow[now + 1 : now + 1 + FUTURE_STEPS])

    return Moments(at, len(offsets) - FUTURE_STEPS)


def given_moment(clip: MaskClip, segmenter: Network, usst_image: Network) -> Moments:
    seen, (masks, motion) = replay(clip, segmenter, usst_image), clip.future()
    masks = split_by_hand(resize_maps(masks, GRID_SIZE), seen.past[-1, :2]).astype(np.float16)
    flow = flow_from_paper(resize_maps(motion, MOTION_SIZE), seen.aspect)
    moment = Moment(seen.past.astype(np.float16), seen.palm_offsets, masks, flow)
    return Moments(lambda _: moment, 1)


def to_sample(moment: Moment, config: dict[str, Any], rng: np.random.Generator | None) -> tuple[np.ndarray, ...]:
    """Return inputs, future masks and future head motion; with `rng`, mirrored and cropped at random."""
    past, masks = (torch.from_numpy(maps).float().numpy() for maps in (moment.past, moment.masks))  # NumPy is slower
    offsets, motion = moment.palm_offsets, moment.flow
    if rng is not None:
        zoom = (MAX_ZOOM ** rng.random() ** 2 * np.exp(abs(rng.normal(0, 0.1, 2)))).astype(np.float32)
        # Hands are mostly low in the picture, so crops are too.
        corner = (1 - 1 / zoom) * (rng.uniform(0.2, 0.8), rng.uniform(0.5, 1))
        if rng.random() < 0.5:
            past, masks, offsets = past[:, [1, 0, 2, 3]], masks[:, ::-1], offsets[::-1]
            corner[0], zoom[0] = corner[0] + 1 / zoom[0], -zoom[0]
        past, masks, motion = (_crop(maps, corner, zoom) for maps in (past, masks, motion))
        past[:, 2:] *= zoom[:, None, None]
        offsets, motion = offsets * zoom, motion * zoom[:, None, None]
    return assemble(past, offsets, config), masks.reshape(-1, *GRID_SIZE[::-1]).clip(0, 1), realtime_motion(motion)


def _crop(maps: np.ndarray, corner: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    """Resample (..., h, w) from `corner`, in shares of the picture. A negative zoom mirrors."""
    columns, rows = (
        _interpolation(size, start, step)
        for size, start, step in zip(maps.shape[:-3:-1], corner, 1 / zoom, strict=True)
    )
    return rows @ maps @ columns.T


def _interpolation(size: int, start: float, step: float) -> np.ndarray:
    positions = (start * size + (np.arange(size) + 0.5) * step - 0.5).clip(0, size - 1)
    return np.maximum(1 - abs(positions[:, None] - np.arange(size)), 0).astype(np.float32)

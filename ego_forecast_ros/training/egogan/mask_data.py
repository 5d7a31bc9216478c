"""Training samples for `realtime` EgoGAN: cut from any clip, or given by a dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ego_forecast_ros.evaluation.datasets.base import MaskClip
from ego_forecast_ros.evaluation.datasets.replay import replay
from ego_forecast_ros.masks.features import stacked_input
from ego_forecast_ros.masks.head_motion import flow_from_paper, realtime_motion, resize_maps
from ego_forecast_ros.masks.split import split_by_hand
from ego_forecast_ros.networks.shapes import GRID_SIZE, MOTION_SIZE, PAST_AGES_STEPS
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.timing import FUTURE_STEPS, MASK_HORIZON_STEPS, STEP_NS
from ego_forecast_ros.support.windows import resample
from ego_forecast_ros.training.footage import MAX_FRAMES_PER_S, Clip, Footage


class Lenses(NamedTuple):
    """How far the augmentation's crops stray from the camera that made the video."""

    max_zoom: float
    stretch_log_std: float


# The augmentation's ranges are empirical.
ANY_LENS = Lenses(2.2, 0.1)
SAME_LENS = Lenses(1.2, 0.05)
# Where a crop lies, as a fraction of how far it can move. Hands are mostly low in the image, so crops are too.
CROP_X_RANGE = (0.2, 0.8)
CROP_Y_RANGE = (0.5, 1)
MIRROR_PROBABILITY = 0.5
SWAPPED_HANDS = [1, 0, 2, 3]  # a frame's channels, with the left and the right mask exchanged


class Sample(NamedTuple):
    past: np.ndarray  # (6, 4, 48, 64): the frames' running mean, then the past frames
    palm_offsets: np.ndarray  # (2, 30, 2), as forecast live
    masks: np.ndarray  # (3, 2, 48, 64), in the future
    flow: np.ndarray  # (30, 2, 3, 4), of the future background


class ClipSamples(NamedTuple):
    """One clip's samples, which are made on demand."""

    at: Callable[[int], Sample]
    length: int


def joined(clips: list[ClipSamples]) -> ClipSamples:
    """The samples of all clips as one sequence, so that each is as likely to be drawn."""
    starts = np.cumsum([0, *(clip.length for clip in clips)])

    def at(index: int) -> Sample:
        clip = int(np.searchsorted(starts, index, side="right")) - 1
        return clips[clip].at(int(index - starts[clip]))

    return ClipSamples(at, int(starts[-1]))


def samples_from_video(clip: Clip) -> ClipSamples:
    """One sample for each key frame that has a second of future."""
    key_frames = clip.key_frames()
    return ClipSamples(lambda index: _sample_at(clip, key_frames[index]), len(key_frames))


def _sample_at(clip: Clip, frame: int) -> Sample:
    """The past frames are the nearest in time, as they are live. The future is interpolated."""
    footage = clip.footage
    first = max(frame - MAX_FRAMES_PER_S, clip.frames.start)
    rows = footage.rows(range(first, min(frame + MAX_FRAMES_PER_S + 1, clip.frames.stop)))
    now = rows[frame - first]
    stamps_ns = rows["stamp_ns"] - now["stamp_ns"]
    past_frames = first + abs(stamps_ns + STEP_NS * PAST_AGES_STEPS[:, None]).argmin(1)
    future_frames = first + np.interp(np.multiply(MASK_HORIZON_STEPS, STEP_NS), stamps_ns, np.arange(len(rows)))
    return Sample(
        past=np.stack([footage.moving_average(frame), *map(footage.features, past_frames)]),
        palm_offsets=now["palm_offsets"].astype(np.float32),
        masks=np.stack([_masks_between(footage, position) for position in future_frames]),
        flow=resample(stamps_ns, rows["head_flow"], STEP_NS * np.arange(1, FUTURE_STEPS + 1)),
    )


def _masks_between(footage: Footage, position: float) -> np.ndarray:
    """The masks at a fractional frame index."""
    earlier, fraction = divmod(round(float(position), 2), 1)
    masks = footage.features(int(earlier))[:2]
    if fraction:
        masks += fraction * (footage.features(int(earlier) + 1)[:2] - masks)
    return masks


def sample_from_dataset(clip: MaskClip, hand_networks: list[Network], usst_image: Network) -> ClipSamples:
    """A dataset labels one future for each clip, with one mask for both hands."""
    observed = replay(clip, hand_networks, usst_image)
    masks, motion = clip.future()
    current_masks = observed.past[-1, :2]
    sample = Sample(
        past=observed.past.astype(np.float16),
        palm_offsets=observed.palm_offsets,
        masks=split_by_hand(resize_maps(masks, GRID_SIZE), current_masks).astype(np.float16),
        flow=flow_from_paper(resize_maps(motion, MOTION_SIZE), observed.aspect),
    )
    return ClipSamples(lambda _: sample, 1)


def to_arrays(
    sample: Sample, config: dict[str, Any], rng: np.random.Generator | None, lenses: Lenses
) -> tuple[np.ndarray, ...]:
    """Return the network's input, the future masks and the future head motion. With `rng`, they are augmented."""
    sample = sample._replace(past=np.asarray(sample.past, np.float32), masks=np.asarray(sample.masks, np.float32))
    if rng is not None:
        sample = _crop_and_mirror(sample, rng, lenses)
    inputs = stacked_input(sample.past, sample.palm_offsets, config)
    masks = sample.masks.reshape(-1, *GRID_SIZE[::-1]).clip(0, 1)
    return inputs, masks, realtime_motion(sample.flow)


def _crop_and_mirror(sample: Sample, rng: np.random.Generator, lenses: Lenses) -> Sample:
    past, palm_offsets, masks, flow = sample
    uniform_zoom = lenses.max_zoom ** (rng.random() ** 2)
    stretch = np.exp(abs(rng.normal(0, lenses.stretch_log_std, 2)))
    zoom = (uniform_zoom * stretch).astype(np.float32)
    corner = (1 - 1 / zoom) * (rng.uniform(*CROP_X_RANGE), rng.uniform(*CROP_Y_RANGE))
    if rng.random() < MIRROR_PROBABILITY:
        past = past[:, SWAPPED_HANDS]
        masks = masks[:, ::-1]
        palm_offsets = palm_offsets[::-1]
        corner[0] += 1 / zoom[0]
        zoom[0] = -zoom[0]
    past = _crop(past, corner, zoom)
    masks = _crop(masks, corner, zoom)
    flow = _crop(flow, corner, zoom)
    # Flow and offsets are vectors, so they scale with the image.
    past[:, 2:] *= zoom[:, None, None]
    return Sample(past, palm_offsets * zoom, masks, flow * zoom[:, None, None])


def _crop(maps: np.ndarray, corner: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    """Resample (..., h, w) from `corner`, in normalised coordinates. A negative zoom mirrors."""
    height, width = maps.shape[-2:]
    step_x, step_y = 1 / zoom
    columns = _interpolation_matrix(width, corner[0], step_x)
    rows = _interpolation_matrix(height, corner[1], step_y)
    return rows @ maps @ columns.T


def _interpolation_matrix(size: int, start: float, step: float) -> np.ndarray:
    """Linear interpolation (size, size) along one axis, from the normalised `start`, at `step` cells apart."""
    positions = (start * size + (np.arange(size) + 0.5) * step - 0.5).clip(0, size - 1)
    distances = abs(positions[:, None] - np.arange(size))
    return np.maximum(1 - distances, 0).astype(np.float32)

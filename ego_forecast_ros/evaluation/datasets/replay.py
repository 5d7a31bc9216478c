"""Run our own perception over the end of a mask clip, as it would have run live."""

from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import MaskClip
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.images.picture import Picture
from ego_forecast_ros.masks.features import Flow, PastFeatures
from ego_forecast_ros.networks.shapes import PAST_STEPS
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.support.timing import NS_PER_S, STEP_HZ
from ego_forecast_ros.trajectories.baselines import VELOCITY_SPAN_STEPS
from ego_forecast_ros.trajectories.forecaster import ImageForecaster


class Replayed(NamedTuple):
    past: np.ndarray  # from `PastFeatures`; the newest row starts with the current masks
    palm_offsets: np.ndarray  # (2, 30, 2), forecast
    palm_velocities: np.ndarray  # (2, 2), in image shares per step; zero if unknown
    aspect: float


def replay(clip: MaskClip, segmenter: Network, usst_image: Network) -> Replayed:
    frames: deque[Frame] = deque()
    for frame in islice(read_video(clip.video), clip.observed.stop if clip.observed else None):
        frames.append(frame)
        if frame.stamp_ns - frames[0].stamp_ns > PAST_STEPS * NS_PER_S / STEP_HZ:
            frames.popleft()
    if not frames:
        raise EgoForecastError(f"{clip.video} holds no frames")
    finder, image_palms, features = HandFinder(segmenter), ImageForecaster(usst_image), PastFeatures()
    flow, palms = Flow(), []
    for frame in frames:
        hands = finder.step(frame)
        offsets = image_palms.step(frame.stamp_ns, hands.palms, Picture(frame.rgb))
        past = features.step(frame.stamp_ns, hands, flow.step(frame.stamp_ns, hands.grey))
        palms.append(hands.palms)
    ages_s = np.array([frames[-1].stamp_ns - frame.stamp_ns for frame in frames]) / NS_PER_S
    earlier = abs(ages_s - VELOCITY_SPAN_STEPS / STEP_HZ).argmin()
    velocities = np.nan_to_num((palms[-1] - palms[earlier]) / max(ages_s[earlier] * STEP_HZ, 1e-6))
    return Replayed(np.array(past), offsets, velocities, frames[-1].size[0] / frames[-1].size[1])

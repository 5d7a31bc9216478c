"""Run our own perception over the end of a mask clip, as it would have run live."""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import MaskClip
from ego_forecast_ros.evaluation.metrics import ratio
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

PAST_NS = PAST_STEPS * NS_PER_S / STEP_HZ


class ClipPerception(NamedTuple):
    """What perception knows at a clip's last observed frame."""

    past: np.ndarray  # from `PastFeatures`: in each row, both hands' masks and then the flow
    palm_offsets: np.ndarray  # (2, 30, 2), forecast
    palm_velocities: np.ndarray  # (2, 2), in normalised image coordinates per step; zero if unknown
    aspect: float  # width over height

    @property
    def current_masks(self) -> np.ndarray:
        return self.past[-1, :2]

    @property
    def current_flow(self) -> np.ndarray:
        return self.past[-1, 2:]


def replay(clip: MaskClip, hand_networks: Sequence[Network], usst_image: Network) -> ClipPerception:
    frames = _last_frames(clip)
    finder = HandFinder(*hand_networks)
    palm_forecaster = ImageForecaster(usst_image)
    features = PastFeatures()
    flow = Flow()
    palms = []
    for frame in frames:
        hands = finder.step(frame)
        palm_offsets = palm_forecaster.step(frame.stamp_ns, hands.palms, Picture(frame.rgb))
        past = features.step(frame.stamp_ns, hands, flow.step(frame.stamp_ns, hands.grey))
        palms.append(hands.palms)
    width, height = frames[-1].size
    return ClipPerception(np.array(past), palm_offsets, _last_velocities(frames, palms), width / height)


def _last_frames(clip: MaskClip) -> deque[Frame]:
    """As many of the observed frames as the networks look back over."""
    frames: deque[Frame] = deque()
    end = clip.observed.stop if clip.observed else None
    for frame in islice(read_video(clip.video), end):
        frames.append(frame)
        if frame.stamp_ns - frames[0].stamp_ns > PAST_NS:
            frames.popleft()
    if not frames:
        raise EgoForecastError(f"{clip.video} holds no frames")
    return frames


def _last_velocities(frames: deque[Frame], palms: list[np.ndarray]) -> np.ndarray:
    """Per step. A clip has its own frame rate, so this uses the frame nearest to the baselines' span."""
    ages_steps = np.array([frames[-1].stamp_ns - frame.stamp_ns for frame in frames]) / NS_PER_S * STEP_HZ
    earlier = abs(ages_steps - VELOCITY_SPAN_STEPS).argmin()
    return np.nan_to_num(ratio(palms[-1] - palms[earlier], ages_steps[earlier]))

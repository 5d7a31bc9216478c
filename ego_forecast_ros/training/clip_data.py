"""First-person clips as the pipeline sees them: the segmenter labels every frame."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.base import Dataset, Track
from ego_forecast_ros.hands.finder import HandFinder
from ego_forecast_ros.masks.features import Flow, frame_features
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.recordings.video import read_video
from ego_forecast_ros.runtimes.select import Network, load_networks
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.training.footage import Clip, Footage, FootageWriter
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.data import find_clips
from ego_forecast_ros.trajectories.forecaster import ImageForecaster


class Site(Dataset):
    """Clips that `ego-forecast learn` has already perceived. They have no images."""

    name = "a site's recordings"
    splits = ("train", "val")
    has_tracks = True

    def __init__(self, root: Path, training: list[Clip], validation: list[Clip]) -> None:
        super().__init__(root)
        self.clips = {"train": training, "val": validation}

    def _tracks(self, split: str) -> Iterator[Track]:
        for clip in self.clips[split]:
            yield Track(
                video=clip.footage.folder,
                first_frame=clip.frames.start,
                size=GRID_SIZE,
                intrinsics=None,
                palms=clip.palms,
                palms_m=clip.at_steps("palms_m"),
                world_T_camera=clip.at_steps("world_T_camera"),
            )


def perceive_clips(run: Run) -> list[list[Clip]]:
    """Return training and validation clips."""
    if isinstance(run.dataset, Site):
        return list(run.dataset.clips.values())
    hand_networks = run.hand_networks()
    usst_image = palm_network(run)
    splits = []
    for split, paths in zip(Site.splits, find_clips(run.dataset, "*.mp4"), strict=True):
        clips = []
        for path in progress(paths, "reading clips"):
            clips += _perceive(path, HandFinder(*hand_networks), usst_image, run.scratch / split / path.name).clips()
        splits.append(clips)
    if not all(splits):
        raise EgoForecastError(f"{run.dataset} needs clips of over two seconds, for both training and validation")
    return splits


def palm_network(run: Run) -> Network:
    """The run's `usst_image`. A `paper` one reads images, which are not kept, so the shipped one stands in for it."""
    usst_image = run.earlier_model("usst_image")
    if usst_image.weights.preset == "paper":
        (usst_image,), _ = load_networks(["usst_image"])
    return usst_image


def _perceive(video: Path, finder: HandFinder, usst_image: Network, folder: Path) -> Footage:
    flow = Flow()
    palm_forecaster = ImageForecaster(usst_image)
    with ExitStack() as stack:
        writer = FootageWriter(folder, stack)
        for frame in read_video(video):
            hands = finder.step(frame)
            features = frame_features(hands, flow.step(frame.stamp_ns, hands.grey))
            palm_offsets = palm_forecaster.step(frame.stamp_ns, hands.palms)
            writer.add(frame.stamp_ns, features, palms=hands.palms, palm_offsets=palm_offsets)
    return Footage(folder)

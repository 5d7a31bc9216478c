"""Open any kind of recording."""

from collections.abc import Iterator
from itertools import chain
from os import PathLike
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.settings import BagTopics
from ego_forecast_ros.sources.folder import read_folder
from ego_forecast_ros.sources.video import read_video

BAG_SUFFIXES = (".mcap", ".db3", ".bag")


def open_recording(path: str | PathLike[str], topics: BagTopics | None = None) -> Iterator[Frame]:
    """Return the frames of a bag, RGB-D folder or video. A recording without one good frame fails here, at once."""
    path = Path(path).expanduser()
    if not path.exists():
        raise EgoForecastError(f"{path} does not exist")
    if (path / "metadata.yaml").exists() or (path.is_file() and path.suffix in BAG_SUFFIXES):
        from ego_forecast_ros.sources.bag import read_bag  # rosbags is slow to import

        frames = read_bag(path, topics or BagTopics())
    else:
        frames = read_folder(path) if path.is_dir() else read_video(path)
    first = next(frames, None)
    if first is None:
        raise EgoForecastError(f"{path} holds no frames")
    return chain([first], frames)

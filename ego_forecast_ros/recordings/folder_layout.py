"""Find the parts of an RGB-D folder, under the names that common tools give them, in any letter case."""

from pathlib import Path
from typing import NamedTuple

from ego_forecast_ros.errors import EgoForecastError

# In order of preference.
COLOUR_FOLDERS = ("rgb", "color", "colour", "image", "images")
DEPTH_FOLDERS = ("depth", "depths")
CAMERA_FILES = ("camera.json", "camera_intrinsic.json", "intrinsic.json")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


class Layout(NamedTuple):
    colour: Path | None
    depth: Path | None
    camera: Path | None
    colour_list: Path | None  # TUM's `rgb.txt`, with each image's time
    depth_list: Path | None

    def files(self) -> list[Path]:
        """Every file that may be read."""
        files = [path for path in (self.camera, self.colour_list, self.depth_list) if path]
        for folder in (self.colour, self.depth):
            if folder:
                files += folder.iterdir()
        return files


def find_layout(folder: Path) -> Layout:
    entries = sorted(folder.iterdir())  # lower case sorts last, and so wins
    folders = {path.name.lower(): path for path in entries if path.is_dir()}
    files = {path.name.lower(): path for path in entries if not path.is_dir()}
    return Layout(
        colour=_first(folders, COLOUR_FOLDERS),
        depth=_first(folders, DEPTH_FOLDERS),
        camera=_first(files, CAMERA_FILES),
        colour_list=files.get("rgb.txt"),
        depth_list=files.get("depth.txt"),
    )


def images_in(folder: Path) -> list[Path]:
    visible = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    images = [path for path in visible if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        is_depth = folder.name.lower() in DEPTH_FOLDERS
        fix = "; remove it to forecast from colour alone" if is_depth else ""
        raise EgoForecastError(f"{folder} holds no images (PNG or JPEG){fix}")
    return images


def _first(entries: dict[str, Path], names: tuple[str, ...]) -> Path | None:
    return next((entries[name] for name in names if name in entries), None)

"""A printed fiducial at a known pose: its description, its sheet, and finding it in a frame."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.geometry.poses import fit_rigid
from ego_forecast_ros.images.sampling import read_at, shrink
from ego_forecast_ros.settings import MARKER_DICTIONARY, MARKER_SIZE_M, MARKER_SIZES_M
from ego_forecast_ros.support.config import read_yaml

# The black square's corners in OpenCV's order, in sides: x to the right of the sheet, y up it, z out of it.
CORNERS = np.array([[-0.5, 0.5, 0], [0.5, 0.5, 0], [0.5, -0.5, 0], [-0.5, -0.5, 0]])
SAMPLES = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 16)] * 2), -1).reshape(-1, 1, 2)
MAX_WIDTH_PX = 848
MIN_DEPTH_SHARE, OFF_PLANE_SHARE = 0.5, 0.02
MAX_SIZE_ERROR = 0.06


@dataclass(frozen=True, eq=False)
class Marker:
    frame: str  # the robot's
    robot_T_marker: np.ndarray
    dictionary: str = MARKER_DICTIONARY
    id: int = 0
    size_m: float = MARKER_SIZE_M

    def __post_init__(self) -> None:
        marker_cells(self.dictionary, self.id)


def read_marker(path: Path) -> Marker:
    file = read_yaml(path, "frame", "dictionary", "id", "size_m", "position_m", "rpy_deg")
    identity = file.get("dictionary", str, MARKER_DICTIONARY), file.get("id", int, 0)
    return Marker(file.get("frame", str).lstrip("/"), file.pose(), *identity, file.number("size_m", *MARKER_SIZES_M))


def marker_cells(dictionary: str, marker_id: int) -> np.ndarray:
    """The marker with its black border, one pixel to a cell."""
    codes = _dictionary(dictionary)
    if not 0 <= marker_id < len(codes.bytesList):
        raise EgoForecastError(f"{dictionary} has ids 0 to {len(codes.bytesList) - 1}, not {marker_id}")
    return cv2.aruco.generateImageMarker(codes, marker_id, codes.markerSize + 2)


class MarkerFinder:
    def __init__(self, marker: Marker) -> None:
        options = cv2.aruco.DetectorParameters()
        options.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        options.adaptiveThreshWinSizeMin = options.adaptiveThreshWinSizeMax = 15
        self._marker, self._detector = marker, cv2.aruco.ArucoDetector(_dictionary(marker.dictionary), options)
        self.problem: str | None = None  # why the last marker seen was not used

    def find(self, frame: Frame) -> np.ndarray | None:
        """Return camera_T_marker. Depth gives its plane, so there is no mirror-image pose to mistake it for."""
        if frame.depth_m is None or frame.intrinsics is None:
            return None
        grey, scale = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), min(MAX_WIDTH_PX / frame.size[0], 1)
        size = round(frame.size[0] * scale), round(frame.size[1] * scale)
        outlines, ids, _ = self._detector.detectMarkers(shrink(grey, size))
        ours = [] if ids is None else np.flatnonzero(np.ravel(ids) == self._marker.id).tolist()
        if len(ours) > 1:
            self.problem = f"marker {self._marker.id} is in view {len(ours)} times; remove the copies"
        if len(ours) != 1:
            return None
        corners_px = rescale_px(outlines[ours[0]].reshape(4, 2), size, frame.size)
        warp = cv2.getPerspectiveTransform(CORNERS[:, :2].astype(np.float32), corners_px.astype(np.float32))
        pixels = cv2.perspectiveTransform(SAMPLES, warp)[:, 0].round()
        plane = _fit_plane(frame.intrinsics.rays(pixels), read_at(frame.depth_m, pixels))
        if plane is None:
            self.problem = "the marker is in view, but without depth; it may be too near, or glossy"
            return None
        rays = frame.intrinsics.rays(corners_px)
        corners_m = rays / (rays @ plane)[:, None]
        side_m = np.linalg.norm(corners_m - np.roll(corners_m, 1, 0), axis=1).mean()
        if not abs(side_m / self._marker.size_m - 1) < MAX_SIZE_ERROR:
            self.problem = (
                f"the marker measures {side_m:.3f} m, but size_m is {self._marker.size_m:g}; print it at 100%"
            )
            return None
        self.problem = None
        return fit_rigid(CORNERS * self._marker.size_m, corners_m)


def _fit_plane(rays: np.ndarray, depths_m: np.ndarray) -> np.ndarray | None:
    """Return the vector whose product with a ray is the plane's inverse depth there."""
    good = (depths_m > 0) & (depths_m < np.inf)
    for _ in range(2):
        if good.mean() < MIN_DEPTH_SHARE:
            return None
        plane = np.linalg.lstsq(rays[good], 1 / depths_m[good], rcond=None)[0]
        good[good] = abs(rays[good] @ plane * depths_m[good] - 1) < OFF_PLANE_SHARE
    return plane


def _dictionary(name: str) -> cv2.aruco.Dictionary:
    known = [attribute for attribute in dir(cv2.aruco) if attribute.startswith("DICT_")]
    if name not in known:
        nearest = get_close_matches("DICT_" + name.upper().removeprefix("DICT_"), known, 1, 0)[0]
        raise EgoForecastError(f"there is no marker dictionary {name!r}; the nearest is {nearest!r}")
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))

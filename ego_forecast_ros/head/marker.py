"""A printed fiducial at a known pose: its description, its sheet, and finding it in a frame."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import cv2
import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.frame import Frame
from ego_forecast_ros.geometry.camera import Intrinsics, rescale_px
from ego_forecast_ros.geometry.poses import fit_rigid
from ego_forecast_ros.images.sampling import read_at, shrink
from ego_forecast_ros.settings import MARKER_DICTIONARY, MARKER_SIZE_M, MARKER_SIZES_M
from ego_forecast_ros.support.config import read_yaml

# The black square's corners in OpenCV's order, in sides: x to the right of the sheet, y up it, z out of it.
CORNERS = np.array([[-0.5, 0.5, 0], [0.5, 0.5, 0], [0.5, -0.5, 0], [-0.5, -0.5, 0]])
# A grid over the black square, in the same units, at which its depth is read.
DEPTH_SAMPLES = np.stack(np.meshgrid(np.linspace(-0.5, 0.5, 16), np.linspace(-0.5, 0.5, 16)), -1).reshape(-1, 1, 2)
MAX_WIDTH_PX = 848  # wider images are reduced, to bound the search's cost
THRESHOLD_WINDOW_PX = 15  # OpenCV's default is to try three sizes, each at the cost of a search
MIN_PLANE_FRACTION = 0.5  # of the samples, that must have depth on the plane
MAX_OFF_PLANE_FRACTION = 0.02  # of a sample's depth
PLANE_ROUNDS = 2  # the second leaves out what the first found to be off the plane
MAX_SIZE_ERROR = 0.06  # of the side
BORDER_CELLS = 1


@dataclass(frozen=True, eq=False)
class Marker:
    frame: str  # the robot's
    robot_T_marker: np.ndarray
    dictionary: str = MARKER_DICTIONARY
    id: int = 0
    size_m: float = MARKER_SIZE_M

    def __post_init__(self) -> None:
        marker_cells(self.dictionary, self.id)  # raises if there is no such marker


def read_marker(path: Path) -> Marker:
    file = read_yaml(path, "frame", "dictionary", "id", "size_m", "position_m", "rpy_deg")
    return Marker(
        dictionary=file.get("dictionary", str, MARKER_DICTIONARY),
        id=file.get("id", int, 0),
        frame=file.get("frame", str).lstrip("/"),
        robot_T_marker=file.pose(),
        size_m=file.number("size_m", *MARKER_SIZES_M, MARKER_SIZE_M),
    )


def marker_cells(dictionary: str, marker_id: int) -> np.ndarray:
    """The marker with its black border, one pixel to a cell."""
    codes = _dictionary(dictionary)
    if not 0 <= marker_id < len(codes.bytesList):
        raise EgoForecastError(f"{dictionary} has ids 0 to {len(codes.bytesList) - 1}, not {marker_id}")
    return cv2.aruco.generateImageMarker(codes, marker_id, codes.markerSize + 2 * BORDER_CELLS)


class MarkerFinder:
    def __init__(self, marker: Marker) -> None:
        options = cv2.aruco.DetectorParameters()
        options.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        options.adaptiveThreshWinSizeMin = THRESHOLD_WINDOW_PX
        options.adaptiveThreshWinSizeMax = THRESHOLD_WINDOW_PX
        self._marker = marker
        self._detector = cv2.aruco.ArucoDetector(_dictionary(marker.dictionary), options)
        self.problem: str | None = None  # why the last marker seen was not used
        self.sees_copies = False  # whether it was in view more than once

    def find(self, frame: Frame) -> np.ndarray | None:
        """Return camera_T_marker. Depth gives its plane, so there is no mirror-image pose to mistake it for."""
        if frame.depth_m is None or frame.intrinsics is None:
            return None
        outlines_px = self._detect(frame)
        if not outlines_px:
            return None
        self.sees_copies = len(outlines_px) > 1
        if self.sees_copies:
            self.problem = f"marker {self._marker.id} is in view {len(outlines_px)} times; remove the copies"
            return None
        corners_m = _corners_in_camera(outlines_px[0], frame.depth_m, frame.intrinsics)
        if corners_m is None:
            self.problem = "the marker is in view, but without depth; it may be too near, or glossy"
            return None
        size_m = self._marker.size_m
        measured_m = np.linalg.norm(corners_m - np.roll(corners_m, 1, 0), axis=1).mean()
        if not abs(measured_m / size_m - 1) < MAX_SIZE_ERROR:
            self.problem = f"the marker measures {measured_m:.3f} m, but size_m is {size_m:g}; print it at 100%"
            return None
        self.problem = None
        return fit_rigid(CORNERS * size_m, corners_m)

    def _detect(self, frame: Frame) -> list[np.ndarray]:
        """The corners (4, 2) of each copy of the marker in the frame."""
        width, height = frame.size
        scale = min(MAX_WIDTH_PX / width, 1)
        size = round(width * scale), round(height * scale)
        grey = shrink(cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY), size)
        outlines, ids, _ = self._detector.detectMarkers(grey)
        if ids is None:
            return []
        ours = np.flatnonzero(np.ravel(ids) == self._marker.id).tolist()
        return [rescale_px(outlines[index].reshape(4, 2), size, frame.size) for index in ours]


def _corners_in_camera(corners_px: np.ndarray, depth_m: np.ndarray, intrinsics: Intrinsics) -> np.ndarray | None:
    """Intersect the corners' rays with the plane of the depths between them."""
    homography = cv2.getPerspectiveTransform(CORNERS[:, :2].astype(np.float32), corners_px.astype(np.float32))
    pixels = cv2.perspectiveTransform(DEPTH_SAMPLES, homography)[:, 0].round()
    plane = _fit_plane(intrinsics.rays(pixels), read_at(depth_m, pixels))
    if plane is None:
        return None
    rays = intrinsics.rays(corners_px)
    return rays / (rays @ plane)[:, None]


def _fit_plane(rays: np.ndarray, depths_m: np.ndarray) -> np.ndarray | None:
    """Return the vector whose product with a ray is the plane's inverse depth there."""
    inliers = (depths_m > 0) & (depths_m < np.inf)
    for _ in range(PLANE_ROUNDS):
        if inliers.mean() < MIN_PLANE_FRACTION:
            return None
        plane = np.linalg.lstsq(rays[inliers], 1 / depths_m[inliers], rcond=None)[0]
        relative_errors = abs(rays[inliers] @ plane * depths_m[inliers] - 1)
        inliers[inliers] = relative_errors < MAX_OFF_PLANE_FRACTION
    return plane


def _dictionary(name: str) -> cv2.aruco.Dictionary:
    known = [attribute for attribute in dir(cv2.aruco) if attribute.startswith("DICT_")]
    if name not in known:
        spelled_out = "DICT_" + name.upper().removeprefix("DICT_")
        (nearest,) = get_close_matches(spelled_out, known, n=1, cutoff=0)
        raise EgoForecastError(f"there is no marker dictionary {name!r}; the nearest is {nearest!r}")
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, name))

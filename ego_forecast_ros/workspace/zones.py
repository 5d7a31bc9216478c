"""Named boxes, spheres and capsules, and the file that describes them."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.support.config import Section, read_yaml
from ego_forecast_ros.workspace.report import ZoneReport as ZoneReport
from ego_forecast_ros.workspace.report import ZoneState as ZoneState

MAX_ZONES = 64
MAX_ZONE_M = 100.0
OPTION_RANGES = {
    "hand_radius_m": (0, 1),
    "warn_probability": (0.01, 1),
    "hand_speed_m_s": (0.1, 20),
    "reach_m": (0.3, 10),
}


@dataclass(frozen=True, eq=False)
class Zone:
    """A box with rounded edges; a sphere is one of no size, and a capsule one whose only size is along z."""

    name: str
    frame_T_zone: np.ndarray
    size_m: np.ndarray
    radius_m: float = 0.0
    frame: str = ""  # the TF frame that it is fixed in, if not the workspace's


@dataclass(frozen=True, eq=False)
class Workspace:
    frame: str
    zones: list[Zone]
    hand_radius_m: float = 0.1  # a sphere around each palm, which counts as hand whichever way the fingers point
    warn_probability: float = 0.2
    hand_speed_m_s: float = 2.0  # of an arm that has no forecast
    reach_m: float = 1.0  # from the camera to the palm

    @property
    def frames(self) -> set[str]:
        """Those that the zones are fixed in."""
        return {self.frame_of(zone) for zone in self.zones}

    def frame_of(self, zone: Zone) -> str:
        return zone.frame or self.frame

    def check_frame(self, forecasts_frame: str) -> None:
        if forecasts_frame != self.frame:
            raise EgoForecastError(
                f"the zones are in frame {self.frame!r}, but the forecasts in {forecasts_frame!r}; "
                f"the head's pose in {self.frame!r} must come from TF (set target_frame), a marker or an external pose"
            )


def read_zones(path: str | PathLike[str]) -> Workspace:
    file = read_yaml(Path(path).expanduser(), "frame", "zones", *OPTION_RANGES)
    entries = file.get("zones", list)
    if not 0 < len(entries) <= MAX_ZONES:
        raise EgoForecastError(f"{path} must list 1 to {MAX_ZONES} zones, got {len(entries)}")
    zones: list[Zone] = []
    for number, values in enumerate(entries, start=1):
        zone = _read_zone(values, f"{path}, zone {number}")
        if any(earlier.name == zone.name for earlier in zones):
            raise EgoForecastError(f"{path} has two zones named {zone.name!r}")
        zones.append(zone)
    options = {name: file.number(name, *limits, getattr(Workspace, name)) for name, limits in OPTION_RANGES.items()}
    return Workspace(_read_frame(file), zones, **options)


def _read_zone(values: dict[str, object], place: str) -> Zone:
    entry = Section(values, place, "name", "frame", "position_m", "rpy_deg", "size_m", "radius_m", "length_m")
    name = entry.get("name", str)
    if ("size_m" in values) == ("radius_m" in values):
        raise EgoForecastError(f"{place} needs either size_m, for a box, or radius_m, for a sphere or a capsule")
    if "length_m" in values and "size_m" in values:
        raise EgoForecastError(f"{place}: length_m is a capsule's, and goes with radius_m in place of size_m")
    length_m = entry.number("length_m", 0, MAX_ZONE_M, 0)
    size_m = entry.numbers("size_m", 3, 0, MAX_ZONE_M, [0, 0, length_m])
    radius_m = entry.number("radius_m", 0, MAX_ZONE_M, 0)
    frame = _read_frame(entry) if "frame" in values else ""
    return Zone(name, entry.pose(), size_m, radius_m, frame)


def _read_frame(section: Section) -> str:
    """As in tf2, a leading slash means nothing."""
    frame = section.get("frame", str).lstrip("/")
    if not frame:
        raise EgoForecastError(f"{section.place}: frame must name a TF frame")
    return frame

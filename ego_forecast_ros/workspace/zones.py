"""Named boxes and spheres, and whether a hand is in one or may soon be. Advisory, and not safety-rated."""

import math
from dataclasses import dataclass
from enum import IntEnum
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.geometry.poses import unit
from ego_forecast_ros.support.config import Section, read_yaml
from ego_forecast_ros.support.timing import NS_PER_S, OFFSETS_S, is_contiguous
from ego_forecast_ros.trajectories.types import CHI2_95, Trajectories, error_draws

MAX_ZONES, MAX_ZONE_M = 64, 100.0
DRAWS = error_draws(64).astype(np.float32)
HEAD_SMOOTHING_S = 0.2


class ZoneState(IntEnum):
    """In rising order of concern."""

    CLEAR = 0
    UNKNOWN = 1
    PREDICTED = 2
    OCCUPIED = 3


@dataclass(frozen=True, eq=False)
class Zone:
    """A box with rounded edges; a sphere is one of no size."""

    name: str
    frame_T_zone: np.ndarray
    size_m: np.ndarray
    radius_m: float = 0.0

    def outside(self, points_m: np.ndarray) -> np.ndarray:
        """Vectors (..., 3) to the points from the nearest place in the box, along the zone's own axes."""
        local_m = (points_m - self.frame_T_zone[:3, 3]) @ self.frame_T_zone[:3, :3]
        return local_m - np.minimum(np.maximum(local_m, -self.size_m / 2), self.size_m / 2)

    def distance_m(self, points_m: np.ndarray) -> np.ndarray:
        away_m = self.outside(points_m)
        return np.sqrt(np.einsum("...i,...i", away_m, away_m)) - self.radius_m


@dataclass(frozen=True, eq=False)
class Workspace:
    frame: str
    zones: list[Zone]
    hand_radius_m: float = 0.1  # from the palm to the fingertips
    warn_probability: float = 0.2
    hand_speed_m_s: float = 2.0  # of a hand that cannot be seen
    reach_m: float = 1.0  # from the camera to the palm

    def check_frame(self, forecasts_frame: str) -> None:
        if forecasts_frame != self.frame:
            raise EgoForecastError(
                f"the zones are in frame {self.frame!r}, but the forecasts in {forecasts_frame!r}; "
                "put the forecasts in the zones' frame with a marker or an external pose"
            )


class ZoneReport(NamedTuple):
    """Each is (zones, 2), left hand then right."""

    states: np.ndarray  # of ZoneState
    probabilities: np.ndarray  # of entering within the horizon; NaN if unknown
    earliest_s: np.ndarray  # the first plausible entry; infinite if none

    @staticmethod
    def unknown(zone_count: int) -> "ZoneReport":
        shape = (zone_count, 2)
        return ZoneReport(np.full(shape, ZoneState.UNKNOWN), np.full(shape, np.nan), np.zeros(shape))


def read_zones(path: str | PathLike[str]) -> Workspace:
    limits = {"hand_radius_m": (0, 1), "warn_probability": (0.01, 1), "hand_speed_m_s": (0.1, 20), "reach_m": (0.3, 10)}
    file, zones = read_yaml(Path(path).expanduser(), "frame", "zones", *limits), {}
    entries = file.get("zones", list)
    if not 0 < len(entries) <= MAX_ZONES:
        raise EgoForecastError(f"{path} must list 1 to {MAX_ZONES} zones, got {len(entries)}")
    for number, values in enumerate(entries, start=1):
        entry = Section(values, f"{path}, zone {number}", "name", "position_m", "rpy_deg", "size_m", "radius_m")
        name = entry.get("name", str)
        if name in zones:
            raise EgoForecastError(f"{path} has two zones named {name!r}")
        if ("size_m" in values) == ("radius_m" in values):
            raise EgoForecastError(f"{entry.place} needs either size_m, for a box, or radius_m, for a sphere")
        size_m, radius_m = (
            entry.numbers("size_m", 3, 0, MAX_ZONE_M, [0] * 3),
            entry.number("radius_m", 0, MAX_ZONE_M, 0),
        )
        zones[name] = Zone(name, entry.pose(), size_m, radius_m)
    options = {name: file.number(name, low, high, getattr(Workspace, name)) for name, (low, high) in limits.items()}
    return Workspace(file.get("frame", str).lstrip("/"), list(zones.values()), **options)


class ZoneMonitor:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._stamp_ns: int | None = None
        self._head_m, self._head_m_s = np.zeros(3), np.zeros(3)
        self._last_seen: dict[int, tuple[int, np.ndarray]] = {}

    def unknown(self) -> ZoneReport:
        """The report when there is no pose or no input. Where the hands were last seen is forgotten."""
        self._stamp_ns = None
        return ZoneReport.unknown(len(self.workspace.zones))

    def step(
        self, stamp_ns: int, world_T_camera: np.ndarray | None, palms_m: np.ndarray, ahead: Trajectories
    ) -> ZoneReport:
        """Everything is in the workspace's frame."""
        if world_T_camera is None:
            return self.unknown()
        self._follow_head(stamp_ns, world_T_camera[:3, 3].copy())
        workspace, hands = self.workspace, []
        for hand, palm_m in enumerate(palms_m):
            if seen := not math.isnan(palm_m[0]):
                self._last_seen[hand] = stamp_ns, palm_m.copy()
            forecast = ahead.states[hand].has_forecast
            rows = self._forecast(ahead, hand) if forecast else self._unseen(stamp_ns, hand)
            for zone, row in zip(workspace.zones, rows, strict=True):
                if seen and zone.distance_m(palm_m) <= workspace.hand_radius_m:
                    row[:] = ZoneState.OCCUPIED, 1, 0
            hands.append(rows)
        states, probabilities, earliest_s = np.transpose(hands)
        return ZoneReport(states.astype(int), probabilities, earliest_s)

    def _follow_head(self, stamp_ns: int, head_m: np.ndarray) -> None:
        if self._stamp_ns is not None and is_contiguous(self._stamp_ns, stamp_ns):
            elapsed_s = (stamp_ns - self._stamp_ns) / NS_PER_S
            self._head_m_s = (HEAD_SMOOTHING_S * self._head_m_s + head_m - self._head_m) / (
                HEAD_SMOOTHING_S + elapsed_s
            )
        else:
            self._head_m_s, self._last_seen = np.zeros(3), {}
        self._stamp_ns, self._head_m = stamp_ns, head_m

    def _forecast(self, ahead: Trajectories, hand: int) -> np.ndarray:
        """Count the drawn paths that enter each zone. A path keeps its place in the region as the region grows."""
        workspace, known = self.workspace, ~np.isnan(ahead.positions_m[hand, :, 0])
        path_m, factors_m = ahead.positions_m[hand, known], np.linalg.cholesky(ahead.covariances_m2[hand, known])
        rows = np.tile([ZoneState.CLEAR, 0, math.inf], (len(workspace.zones), 1))
        for zone, row in zip(workspace.zones, rows, strict=True):
            gaps_m = zone.distance_m(path_m) - workspace.hand_radius_m
            towards = unit(zone.outside(path_m)) @ zone.frame_T_zone[:3, :3].T
            reach_m = math.sqrt(CHI2_95[3]) * np.linalg.norm((towards[:, None] @ factors_m)[:, 0], axis=1)
            if len(touching := np.flatnonzero(gaps_m <= reach_m)):
                row[2] = OFFSETS_S[touching[0]]
            if (near := gaps_m <= 2 * reach_m).any():  # no draw goes further
                drawn_m = path_m[near, None] + DRAWS @ factors_m[near].swapaxes(1, 2)
                row[1] = (zone.distance_m(drawn_m) <= workspace.hand_radius_m).any(0).mean()
                row[0] = ZoneState.PREDICTED if row[1] >= workspace.warn_probability else ZoneState.CLEAR
        return rows

    def _unseen(self, stamp_ns: int, hand: int) -> np.ndarray:
        """The hand may be anywhere that it could have got to, within reach of where the head is heading."""
        workspace, rows = self.workspace, []
        heads_m = self._head_m + np.outer([0, *OFFSETS_S], self._head_m_s)
        for zone in workspace.zones:
            in_reach = np.flatnonzero(zone.distance_m(heads_m) <= workspace.reach_m + workspace.hand_radius_m)
            earliest_s = [0, *OFFSETS_S][in_reach[0]] if len(in_reach) else math.inf
            if hand in self._last_seen:
                seen_ns, palm_m = self._last_seen[hand]
                travel_s = float(zone.distance_m(palm_m) - workspace.hand_radius_m) / workspace.hand_speed_m_s
                earliest_s = max(earliest_s, travel_s - (stamp_ns - seen_ns) / NS_PER_S)
            possible = earliest_s <= OFFSETS_S[-1]
            rows.append((ZoneState.UNKNOWN, math.nan, earliest_s) if possible else (ZoneState.CLEAR, 0, math.inf))
        return np.array(rows, float)

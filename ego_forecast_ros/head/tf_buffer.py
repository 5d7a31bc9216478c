"""TF without ROS: keep others' edges, and look frames up at an image's stamp. As in tf2, nothing is extrapolated."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ego_forecast_ros.geometry.poses import invert
from ego_forecast_ros.geometry.quaternions import Numbers, interpolate_all, is_pose, separation
from ego_forecast_ros.head.external import MAX_POSE_GAP_NS, is_too_fast
from ego_forecast_ros.head.timeline import Bracket, Timeline
from ego_forecast_ros.support.faults import Cause, Fault
from ego_forecast_ros.support.timing import NS_PER_S

KEPT_SAMPLES = 1000  # of each edge: a second's at 1 kHz, which is longer than any usable image is delayed
MAX_MOVING_EDGES = 1000  # beyond this the longest silent is dropped, as when a detector names every object anew
# A slow publisher's edge, such as map -> odom, is interpolated over a longer gap if it has hardly changed.
MAX_STILL_GAP_NS = NS_PER_S * 12 // 10
STILL_M = 0.01
STILL_RAD = 0.01


class TransformError(Exception):
    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.fault = Fault(cause, message)


class Sample(NamedTuple):
    numbers: Numbers
    jumps: int  # how many the edge has made until now


@dataclass(eq=False)
class Edge:
    """A new parent or a new static value makes a new edge."""

    parent: str
    child: str
    static: Numbers | None
    timeline: Timeline[Sample]  # empty if it is static
    jumps: int = 0

    def __str__(self) -> str:
        return f"{self.parent} -> {self.child}"


class Hop(NamedTuple):
    edge: Edge
    is_upward: bool  # from the child to the parent


class TfBuffer:
    """For one thread."""

    def __init__(self) -> None:
        self._edges: dict[str, Edge] = {}  # by child
        self._moving_children: set[str] = set()

    def add_static(self, parent: str, child: str, numbers: Numbers) -> None:
        edge = self._edges.get(child)
        if is_pose(numbers) and not (edge and edge.parent == parent and edge.static == numbers):
            self._edges[child] = Edge(parent, child, numbers, Timeline(0))
            self._moving_children.discard(child)

    def add_moving(self, parent: str, child: str, stamp_ns: int, numbers: Numbers) -> None:
        """An invalid pose, which is how trackers report a lost body, counts as a jump."""
        edge = self._edges.get(child)
        if edge is None or edge.parent != parent or edge.static:
            edge = self._start_moving(parent, child)
        timeline = edge.timeline
        if not is_pose(numbers):
            edge.jumps += 1
            return
        if timeline.samples and stamp_ns > timeline.stamps_ns[-1]:
            step_m, step_rad = separation(timeline.samples[-1].numbers, numbers)
            edge.jumps += is_too_fast(step_m, step_rad, stamp_ns - timeline.stamps_ns[-1])
        timeline.add(stamp_ns, Sample(numbers, edge.jumps))

    def lineage(self, frame: str) -> list[str]:
        """The frame itself and all above it, in order. The walk ends even if someone has published a loop."""
        found = {frame: None}
        while (edge := self._edges.get(frame)) and edge.parent not in found:
            frame = edge.parent
            found[frame] = None
        return list(found)

    def route(self, start: str, ends: Iterable[str]) -> list[Hop]:
        """The hops from one frame to some others. Each begins at `start`, or where an earlier one ends."""
        above = self.lineage(start)
        reached = {start}
        hops = []
        for end in ends:
            descent = self._descent(end, reached.union(above))
            if descent is None:
                raise TransformError(Cause.NO_TRANSFORM, f"TF does not join {start!r} to {end!r}")
            top = descent[0].parent if descent else end
            if top not in reached:
                climb = [self._edges[frame] for frame in above[: above.index(top)]]
                hops += [Hop(edge, is_upward=True) for edge in climb if edge.parent not in reached]
                reached.update(edge.parent for edge in climb)
            hops += [Hop(edge, is_upward=False) for edge in descent]
            reached.update(edge.child for edge in descent)
        return hops

    def _descent(self, frame: str, tops: set[str]) -> list[Edge] | None:
        """The edges down to a frame from the nearest of `tops` above it."""
        edges: list[Edge] = []
        while frame not in tops:
            if frame not in self._edges or len(edges) > len(self._edges):
                return None
            edges.append(self._edges[frame])
            frame = edges[-1].parent
        return edges[::-1]

    def _start_moving(self, parent: str, child: str) -> Edge:
        if len(self._moving_children) >= MAX_MOVING_EDGES and child not in self._moving_children:
            silent = min(self._moving_children, key=lambda name: self._edges[name].timeline.stamps_ns[-1:])
            self._moving_children.remove(silent)
            del self._edges[silent]
        self._moving_children.add(child)
        self._edges[child] = Edge(parent, child, None, Timeline(KEPT_SAMPLES))
        return self._edges[child]


def is_awaited(hops: Sequence[Hop], stamp_ns: int) -> bool:
    """Whether an edge is still on its way to this stamp."""
    return any(hop.edge.timeline.is_about_to_reach(stamp_ns) for hop in hops)


def follow(start: str, hops: Sequence[Hop], stamps_ns: Sequence[int], since_ns: int) -> dict[str, np.ndarray]:
    """Return start_T_frame (stamps, 4, 4) for each frame on a route. The latest stamp comes first.

    It raises `TransformError` if an edge has no value at a stamp, or has jumped between `since_ns` and the latest.
    """
    poses = {start: np.tile(np.eye(4), (len(stamps_ns), 1, 1))}
    if not hops:
        return poses
    rows = np.array([row for hop in hops for row in _rows(hop.edge, stamps_ns, since_ns)])
    parent_T_children = interpolate_all(rows[:, :7], rows[:, 7:14], rows[:, 14]).reshape(len(hops), -1, 4, 4)
    for (edge, is_upward), parent_T_child in zip(hops, parent_T_children, strict=True):
        if is_upward:
            poses[edge.parent] = poses[edge.child] @ np.array([invert(pose) for pose in parent_T_child])
        else:
            poses[edge.child] = poses[edge.parent] @ parent_T_child
    return poses


def _rows(edge: Edge, stamps_ns: Sequence[int], since_ns: int) -> list[tuple[float, ...]]:
    """For each stamp: the pose before it, the pose after it, and the fraction of the way between them."""
    if edge.static:
        return [(*edge.static, *edge.static, 0)] * len(stamps_ns)
    samples = edge.timeline.samples
    brackets = [_bracket(edge, stamp_ns) for stamp_ns in stamps_ns]
    start = edge.timeline.bracket(since_ns)
    if samples[start.before if start else 0].jumps != samples[brackets[0].after].jumps:
        message = f"{edge} jumped or was invalid, as when a tracker relocalises, or two nodes publish it"
        raise TransformError(Cause.TRANSFORM_JUMPED, message)
    return [(*samples[each.before].numbers, *samples[each.after].numbers, each.fraction) for each in brackets]


def _bracket(edge: Edge, stamp_ns: int) -> Bracket:
    timeline = edge.timeline
    bracket = timeline.bracket(stamp_ns)
    if bracket is None:
        raise TransformError(Cause.STALE_TRANSFORM, _why_outside(edge, stamp_ns))
    if bracket.gap_ns > MAX_POSE_GAP_NS:
        step_m, step_rad = separation(timeline.samples[bracket.before].numbers, timeline.samples[bracket.after].numbers)
        if bracket.gap_ns > MAX_STILL_GAP_NS or step_m > STILL_M or step_rad > STILL_RAD:
            message = f"{edge} has a gap of {bracket.gap_ns / NS_PER_S:.2f} s; publish it at 10 Hz or more"
            raise TransformError(Cause.STALE_TRANSFORM, message)
    return bracket


def _why_outside(edge: Edge, stamp_ns: int) -> str:
    stamps_ns = edge.timeline.stamps_ns
    if not stamps_ns:
        return f"{edge} has had no finite pose with a unit quaternion"
    if stamp_ns < stamps_ns[0]:
        return f"{edge} starts {(stamps_ns[0] - stamp_ns) / NS_PER_S:.2f} s after the image: new, or on another clock"
    lag_s = (stamp_ns - stamps_ns[-1]) / NS_PER_S
    return f"{edge} ends {lag_s:.2f} s before the image: stopped, slow, or on another clock"

"""How long a robot is held up, against how often it comes close to a hand, under three policies. Usage: cell.py DATA

Beside each recording, a tool goes round a level circle through a place that a hand reaches for. It obeys its speed
scale a tenth of a second late, and brakes as the arm of `cell.launch.py` does. A close approach is a true palm within
CLOSE_M of the tool's centre while the tool moves. Held up is the fraction of the tool's travel that was lost.

- `forecast` is the node's `speed_scale`, at its defaults.
- `distance` stops while a part that is seen now is within a margin.
- `reach bound` lets every part, seen or not, come at 2 m/s, and goes only as fast as lets it stop a margin away.

All three see the same body. The last two run at many margins, with and without a wait after each stop, and the best
is read off at the first's count of close approaches. A recording of one hand is given it on both sides.
"""

import argparse
from collections import deque
from pathlib import Path

import numpy as np

from ego_forecast_ros import Estimate, TrajectoryForecaster, ZoneMonitor
from ego_forecast_ros.geometry.poses import pose_from, unit
from ego_forecast_ros.scene.recorded import UP
from ego_forecast_ros.scene.robot import ACCELERATION_M_S2, CIRCLE_RADIUS_M, TOOL_RADIUS_M, TOOL_SPEED_M_S, Drive
from ego_forecast_ros.settings import RobotSettings
from ego_forecast_ros.support.placement import Link
from ego_forecast_ros.support.timing import STEP_HZ, STEP_NS
from ego_forecast_ros.workspace import anatomy
from ego_forecast_ros.workspace.body_tracker import BodyTracker
from ego_forecast_ros.workspace.drift import DriftMargin
from ego_forecast_ros.workspace.report import ZoneReport
from ego_forecast_ros.workspace.speed import HOLD_S, SpeedScale
from ego_forecast_ros.workspace.spheres import cover
from ego_forecast_ros.workspace.zones import Workspace, Zone

from motion import NOISE_M, PAUSE_NS, observe, people, read_palms_and_camera

CELLS = 4  # for each recording
FAR_QUANTILE = 0.9  # a place counts as reached for if it is further from the head than this fraction of them
LATENCY_STEPS = 3
CLOSE_M = 0.25  # about 6 cm between the fingertips and the tool's surface
MOVING_M_S = 0.05
SAME_APPROACH_STEPS = STEP_HZ
WARM_UP_STEPS = STEP_HZ
MARGINS_M = np.array([-1, -0.8, -0.6, -0.5, -0.4, -0.3, *np.arange(-0.25, 0.5, 0.025), 0.5, 0.6, 0.8, 1.2, 2])
HOLDS_STEPS = np.array([0, HOLD_S * STEP_HZ])  # a baseline may also wait after a stop, as the forecast's policy does
WEARER = Workspace("", [])  # the default sizes and speed
VIEWS = ("hands always tracked", "hands seen by the head camera")


class Cells:
    """One tool in each cell for each of a policy's settings, with their scores."""

    def __init__(self, world_T_circles, settings):
        self._world_T_circles = world_T_circles
        shape = (settings, len(world_T_circles))
        self._drive = Drive(shape)
        self._commands = deque([np.zeros(shape)] * LATENCY_STEPS)
        self._last_close = np.full(shape, -np.inf)
        self._index = 0
        self.scores = np.zeros((3, settings))  # close approaches, steps of travel lost, and steps

    @property
    def tools_m(self):
        return self._to_world(self._drive.offset_m) + self._world_T_circles[:, :3, 3]

    @property
    def velocities_m_s(self):
        return self._to_world(self._drive.velocity_m_s)

    def step(self, scales, true_palms_m):
        """Score this moment, and move on to the next."""
        distances_m = np.linalg.norm(self.tools_m[..., None, :] - true_palms_m, axis=-1)
        is_close = (distances_m < CLOSE_M).any(-1) & (self._drive.speed_m_s > MOVING_M_S)
        if self._index >= WARM_UP_STEPS:
            is_new = is_close & (self._index - self._last_close > SAME_APPROACH_STEPS)
            lost = 1 - self._drive.speed_m_s / TOOL_SPEED_M_S
            self.scores += np.sum([is_new, lost, np.ones(lost.shape)], 2)
            self._last_close[is_close] = self._index
        self._index += 1
        self._commands.append(scales)
        self._drive.step(self._commands.popleft(), 1 / STEP_HZ)

    def _to_world(self, vectors):
        return np.einsum("cij,scj->sci", self._world_T_circles[:, :3, :3], vectors)


class Forecast(Cells):
    def __init__(self, world_T_circles, settings):
        super().__init__(world_T_circles, len(settings))
        self._speeds = [SpeedScale(each) for each in settings for _ in world_T_circles]
        self._frames = [f"tool{number}" for number in range(len(self._speeds))]
        zones = [Zone(frame, np.eye(4), np.zeros(3), TOOL_RADIUS_M, frame) for frame in self._frames]
        self._monitor = ZoneMonitor(Workspace("world", zones))

    def scales(self, stamp_ns, camera, body, trajectories):
        tools = zip(self._frames, self.tools_m.reshape(-1, 3), self.velocities_m_s.reshape(-1, 3), strict=True)
        links = {frame: Link(pose_from(np.eye(3), tool_m), velocity_m_s) for frame, tool_m, velocity_m_s in tools}
        report = self._monitor.check(stamp_ns, camera, body, trajectories, links)
        scales = [speed.step(stamp_ns, one_zone(report, zone)) for zone, speed in enumerate(self._speeds)]
        return np.reshape(scales, self.tools_m.shape[:2])


class Baseline(Cells):
    """Its settings are every margin with the first hold, and then with the second."""

    def __init__(self, world_T_circles):
        super().__init__(world_T_circles, len(HOLDS_STEPS) * len(MARGINS_M))
        self._margins_m = np.tile(MARGINS_M, len(HOLDS_STEPS))[:, None]
        self._holds_steps = HOLDS_STEPS.repeat(len(MARGINS_M))[:, None]
        self._steps_since_stop = 0

    def step(self, scales, true_palms_m):
        self._steps_since_stop = np.where(scales > 0, self._steps_since_stop + 1, 0)
        super().step(scales * (self._steps_since_stop > self._holds_steps), true_palms_m)


class Distance(Baseline):
    def scales(self, centres_m, radii_m, _head_m):
        gaps_m = np.fmin.reduce(gaps_to(self.tools_m, centres_m, radii_m), -1)
        return (gaps_m > self._margins_m).astype(float)


class ReachBound(Baseline):
    """Speed and separation monitoring: the gap must cover what both travel until the tool stands still."""

    _last = None

    def scales(self, centres_m, radii_m, head_m):
        is_seen = np.isfinite(centres_m[:, 0] + radii_m)
        last_m, last_radii_m = self._last or (np.zeros_like(centres_m), np.full_like(radii_m, np.inf))
        centres_m = np.where(is_seen[:, None], centres_m, last_m)
        radii_m = np.where(is_seen, radii_m, last_radii_m + WEARER.hand_speed_m_s / STEP_HZ)
        self._last = centres_m, radii_m
        beyond_reach_m = gaps_to(self.tools_m, head_m[None], WEARER.reach_m + anatomy.HAND_EXTENT_M)
        gaps_m = gaps_to(self.tools_m, centres_m, radii_m)
        spare_m = np.where(is_seen, gaps_m, np.maximum(gaps_m, beyond_reach_m)).min(-1) - self._margins_m

        speeds_m_s = np.linspace(0, TOOL_SPEED_M_S)
        latency_s = LATENCY_STEPS / STEP_HZ
        braking_s = speeds_m_s / ACCELERATION_M_S2
        needed_m = WEARER.hand_speed_m_s * (latency_s + braking_s) + speeds_m_s * (latency_s + braking_s / 2)
        return np.interp(spare_m, needed_m, speeds_m_s / TOOL_SPEED_M_S)


def gaps_to(tools_m, centres_m, radii_m):
    return np.linalg.norm(tools_m[..., None, :] - centres_m, axis=-1) - radii_m - TOOL_RADIUS_M


def one_zone(report, zone):
    return ZoneReport(*(field[zone : zone + 1] if isinstance(field, np.ndarray) else field for field in report))


def place_circles(true_m, poses, rng):
    """Each circle lies beyond a place that a hand reaches for, with its x towards the wearer."""
    away_m = true_m - poses[:, None, :3, 3]
    away_m -= (away_m @ UP)[..., None] * UP
    is_known = np.isfinite(away_m).all(2)
    places_m, away_m = true_m[is_known], away_m[is_known]
    lengths_m = np.linalg.norm(away_m, axis=1)
    circles = []
    for index in rng.choice(np.flatnonzero(lengths_m >= np.quantile(lengths_m, FAR_QUANTILE)), CELLS):
        towards = -unit(away_m[index])
        axes = np.column_stack([towards, np.cross(UP, towards), UP])
        circles.append(pose_from(axes, places_m[index] - CIRCLE_RADIUS_M * towards))
    return np.array(circles)


def trial(path, forecaster, start_ns, view, settings, most_steps, rng):
    """Return each policy's scores (3, settings) on one recording, or None if it is too short."""
    true_m, poses = (array[:most_steps] for array in read_palms_and_camera(path))
    true_m = np.where(np.isnan(true_m).all(0), true_m[:, ::-1], true_m)
    if (np.isfinite(true_m).all(2).any(1) & np.isfinite(poses).all((1, 2))).sum() < 3 * WARM_UP_STEPS:
        return None
    circles = place_circles(true_m, poses, rng)
    ours = Forecast(circles, settings)
    baselines = [Distance(circles), ReachBound(circles)]
    tracker = BodyTracker()
    for index, (pose, palms_m) in enumerate(zip(poses, true_m, strict=True)):
        stamp_ns = start_ns + index * STEP_NS
        seen_m = palms_m + rng.normal(0, NOISE_M, (2, 3)) if view == VIEWS[0] else observe(pose, palms_m, rng)
        trajectories = forecaster.step(stamp_ns, pose, seen_m)
        camera = Estimate(pose) if np.isfinite(pose).all() else None
        body = tracker.fit(stamp_ns, pose if camera else None, seen_m, trajectories)
        ours.step(ours.scales(stamp_ns, camera, body, trajectories), palms_m)
        now = spheres_now(camera, body, trajectories) if camera else None
        for policy in baselines:
            policy.step(policy.scales(*now) if now else 0.0, palms_m)
    return [policy.scores for policy in (ours, *baselines)]


def spheres_now(camera, body, trajectories):
    """The centres and radii from which a zone's `distance_m` is measured, and the head."""
    spheres = cover(body, trajectories, np.arange(2), WEARER.hand_radius_m, DriftMargin(camera))
    return spheres.centres_m[0, :3].T + body.head_m[0], spheres.radii_m, body.head_m[0]


def held_up_at(approaches, scores):
    """At the smallest margin that allows so few close approaches, interpolated from the margin before it."""
    counts, held_up = scores[0], scores[1] / scores[2]
    first = np.argmax(counts <= approaches)
    pair = [first, max(first - 1, 0)]
    return np.interp(approaches, counts[pair], held_up[pair])


def report(name, trials):
    ours, distance, reach = (np.sum(scores, 0) for scores in zip(*trials, strict=True))
    for approaches, lost, steps in ours.T:
        by_hold = (np.split(scores, len(HOLDS_STEPS), 1) for scores in (distance, reach))
        theirs = [min(held_up_at(approaches, scores) for scores in holds) for holds in by_hold]
        print(
            f"  {name}: {steps / STEP_HZ / 60:.0f} cell-minutes, {approaches:.0f} close approaches "
            f"({distance[0, 0]:.0f} with no policy); held up: forecast {lost / steps:.1%}, distance {theirs[0]:.1%}, "
            f"reach bound {theirs[1]:.1%}; forecast over the better {lost / steps / min(theirs):.2f}",
            flush=True,
        )


def run(folder, view, settings, seconds, most_people):
    """Each person's first recordings, up to `seconds` of them."""
    rng = np.random.default_rng(0)
    trials = []
    for paths in people(folder)[:most_people]:
        forecaster = TrajectoryForecaster("cpu")
        steps = 0
        for number, path in enumerate(paths):
            start_ns = steps * STEP_NS + number * PAUSE_NS
            scores = trial(path, forecaster, start_ns, view, settings, max(seconds * STEP_HZ - steps, 0), rng)
            if scores:
                trials.append(scores)
                steps += round(scores[0][2, 0] / CELLS) + WARM_UP_STEPS
    return trials


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test", choices=["test", "train"], help="choose settings on train")
    parser.add_argument("--seconds", type=int, default=120, help="of each person")
    parser.add_argument("--people", type=int, help="of each source")
    arguments = parser.parse_args()
    folders = sorted(path for path in (arguments.data / "motion" / arguments.split).iterdir() if path.is_dir())
    for view in VIEWS:
        print(view)
        everything = []
        for folder in folders:
            trials = run(folder, view, [RobotSettings()], arguments.seconds, arguments.people)
            if trials:
                report(folder.name, trials)
            everything += trials
        report("all", everything)


if __name__ == "__main__":
    main()

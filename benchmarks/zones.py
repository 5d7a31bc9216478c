"""Warning time against false alarms, beside a rule on the current distance alone. Usage: zones.py DATA

Each recording gets spheres of 5 to 15 cm radius, each about 20 cm from somewhere that a hand goes. Only hands in view
count, and a hand enters when its palm comes within `hand_radius_m`. A warning is false if the hand does not enter
within the next second; the rate is over all such moments. An entry's warning time is how long the warning had been on
without a break, up to a second.
"""

import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ego_forecast_ros import ZoneMonitor
from ego_forecast_ros.geometry.poses import pose_from
from ego_forecast_ros.support.timing import FUTURE_STEPS, STEP_HZ, STEP_NS
from ego_forecast_ros.workspace.zones import Workspace, Zone

from motion import people, stream

ZONES, FALSE_ALARM_RATES = 4, (0.01, 0.02, 0.05)


def trial(poses, truth_m, seen_m, forecasts, rng):
    """Return both rules' scores (2, N) at harmless moments, and (2, entries, 30) over the second before each entry."""
    visited_m = truth_m[np.isfinite(seen_m[..., 0])]
    centres_m = rng.choice(visited_m, ZONES) + rng.normal(0, 0.12, (ZONES, 3))
    radii_m = rng.uniform(0.05, 0.15, ZONES)
    zones = [Zone("", pose_from(np.eye(3), at_m), np.zeros(3), r) for at_m, r in zip(centres_m, radii_m, strict=True)]
    monitor = ZoneMonitor(Workspace("", zones))
    reports = [monitor.step(n * STEP_NS, poses[n], seen_m[n], ahead) for n, ahead in enumerate(forecasts)]
    seen, true = (
        np.linalg.norm(palms_m[:, None] - centres_m[:, None], axis=3) - radii_m[:, None]
        for palms_m in (seen_m, truth_m)
    )
    scores = np.array([[report.probabilities[:, :2] for report in reports], -seen])
    scores[:, np.isnan(scores).any(0)] = -np.inf
    inside = true <= Workspace.hand_radius_m
    soon = sliding_window_view(inside | np.isnan(true), FUTURE_STEPS + 1, 0).any(-1)
    harmless = scores[:, : len(soon)][:, ~soon & np.isfinite(scores[0, : len(soon)])]
    before = sliding_window_view(scores, FUTURE_STEPS, 1)[:, :-1]
    was_outside = sliding_window_view(true > Workspace.hand_radius_m, FUTURE_STEPS, 0)[:-1].all(-1)
    return harmless, before[:, inside[FUTURE_STEPS:] & was_outside & np.isfinite(before[0, ..., -1])]


if __name__ == "__main__":
    rng, everything = np.random.default_rng(0), []
    for folder in sorted(path for path in Path(sys.argv[1], "motion/test").iterdir() if path.is_dir()):
        takes = (take for paths in people(folder) for take in stream(paths))
        everything.append(
            (folder.name, [trial(*t, rng) for t in takes if np.isfinite(t[2]).any() and len(t[0]) > 2 * FUTURE_STEPS])
        )
    for name, trials in [*everything, ("all", [each for _, part in everything for each in part])]:
        harmless, entries = (np.concatenate(part, 1) for part in zip(*trials, strict=True))
        for wanted in (*FALSE_ALARM_RATES, None):
            threshold = Workspace.warn_probability if wanted is None else np.quantile(harmless[0], 1 - wanted) + 1e-6
            rate = (harmless[0] >= threshold).mean()
            on = entries >= np.array([threshold, np.quantile(harmless[1], 1 - rate)])[:, None, None]
            ours_ms, theirs_ms = 1000 * on[..., ::-1].cumprod(2).sum(2).mean(1) / STEP_HZ
            print(
                f"{name}: {entries.shape[1]} entries; at {threshold:.2f}, {rate:.1%} false: "
                f"{ours_ms:.0f} ms, distance {theirs_ms:.0f} ms"
            )

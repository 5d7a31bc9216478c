"""3D trajectories on recorded motion: other rates, the worst minutes, and what each part earns.

trajectories.py rates   DATA
trajectories.py parts   DATA OUT    trains three short models into OUT
trajectories.py sources DATA OUT    trains two, each with whole sources left out
trajectories.py scenes  DATA        end to end, on rendered scenes that test recordings drive
"""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

from ego_forecast_ros import Forecaster
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.recordings import scene_moments
from ego_forecast_ros.evaluation.report.tables import facts, table
from ego_forecast_ros.evaluation.scorer import Scorer
from ego_forecast_ros.geometry.poses import untransform_each
from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.scene.recorded import read_motion, still_head
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.trajectories import features
from ego_forecast_ros.trajectories.baselines import extrapolate

from motion import people, stream

DATA, TESTS, SHORT_STEPS = Path(sys.argv[2]), ("jov_place", "tars_cafe", "ue_adl"), {"parts": 2500, "sources": 5000}
FOLDS = [("ue_adl", "dfki_pnp", "dfki_pillow", "kth_handover"), ("tars_cafe", "tars_wait", "tars_wait2")]
WITHOUT = {"nothing": [], "head motion": range(18, 30), "the other hand": [*range(9, 15), 16]}  # feature channels
MINUTE_FRAMES, MIN_SAMPLES_A_MINUTE = 1800, 100


def errors(folder, **options):
    """By person and frame and hand, the 1 s ADE of the forecast, and of the best damped velocity for this data."""
    keys, ours, pasts, futures = [], [], [], []
    for person, paths in enumerate(people(folder)):
        first = 0
        for _, truth_m, seen_m, forecasts in stream(paths, **options):
            for n in range(9, len(forecasts) - 30):
                for hand in (0, 1):
                    past_m, future_m = seen_m[n - 9 : n + 1, hand], truth_m[n + 1 : n + 31, hand]
                    if forecasts[n] and np.isfinite(past_m).all() and np.isfinite(future_m).all():
                        path_m = forecasts[n].positions_m[hand]
                        ours.append(
                            np.linalg.norm(np.where(np.isnan(path_m), past_m[-1], path_m) - future_m, axis=1).mean()
                        )
                        keys.append((person, first + n, hand))
                        pasts.append(past_m - past_m[-1])
                        futures.append(future_m - past_m[-1])
            first += len(forecasts)
    pasts, futures = np.array(pasts, np.float32), np.array(futures, np.float32)
    damped = (
        np.linalg.norm(extrapolate(-pasts[:, -1 - span] / span, decay, 30) - futures, axis=2).mean(1)
        for span in (2, 3, 4, 6)
        for decay in (0.7, 0.8, 0.9, 0.96)
    )
    return dict(zip(keys, zip(ours, min(damped, key=np.mean), strict=True), strict=True))


def ratio(rows):
    ours, damped = np.mean(list(rows), 0)
    return ours / damped


def rates():
    minutes = []
    for name in TESTS:
        usual, grouped = errors(DATA / "motion/test" / name), {}
        for (person, frame, _), row in usual.items():
            grouped.setdefault((person, frame // MINUTE_FRAMES), []).append(row)
        minutes += [ratio(rows) for rows in grouped.values() if len(rows) >= MIN_SAMPLES_A_MINUTE]
        print(name, f"{ratio(usual.values()):.3f}", end="")
        for options in ({"rate_hz": 15}, {"rate_hz": 60}, {"dropped": 0.2}, {"adapt": False}):
            other = errors(DATA / "motion/test" / name, **options)
            print(f"; {options}: x{ratio((other[key][0], usual[key][0]) for key in other):.3f}", end="", flush=True)
        print()
    print(f"{np.mean(np.array(minutes) <= 1.05):.1%} of {len(minutes)} minutes within 1.05; worst {max(minutes):.2f}")


def train(data, out):
    if not (out / "usst.json").exists():
        assert main(["train", "usst", f"--data={data}", f"--out={out}", f"--steps={SHORT_STEPS[sys.argv[1]]}"]) == 0


def parts():
    for part, channels in WITHOUT.items():

        def blinded(*arguments, channels=channels):
            encoded = features.encode(*arguments)
            encoded.features[..., list(channels)] = 0
            return encoded

        with (
            patch("ego_forecast_ros.training.usst.motion_data.encode", blinded),
            patch("ego_forecast_ros.trajectories.realtime.encode", blinded),
        ):
            train(DATA, out := Path(sys.argv[3], part))
            ratios = (ratio(errors(DATA / "motion/test" / name, models=out, adapt=False).values()) for name in TESTS)
            print(f"without {part}:", *(f"{each:.3f}" for each in ratios), flush=True)


def sources():
    for fold in FOLDS:
        out = Path(sys.argv[3], fold[0])
        (kept := out / "data/motion/train").mkdir(parents=True, exist_ok=True)
        for source in (DATA / "motion/train").iterdir():
            if source.is_dir() and source.name not in fold and not (kept / source.name).exists():
                (kept / source.name).symlink_to(source.resolve())
        train(out / "data", out)
        for name in fold[:4] if fold is FOLDS[0] else fold[:1]:
            folder = DATA / "motion" / ("test" if name in TESTS else "train") / name
            print(
                name,
                *(f"{ratio(errors(folder, models=out, adapt=adapt).values()):.3f}" for adapt in (False, True)),
                flush=True,
            )


def share_in_view(path):
    palms_m, poses = read_motion(path)
    local_m = untransform_each((still_head(palms_m, 0.6, np.pi / 4, 0) if poses is None else poses)[:, None], palms_m)
    return (abs(local_m[..., :2]) < local_m[..., 2:] * (0.7, 0.5)).all(2).any(1).mean()


def scenes():
    """40 s from each source, of the recordings whose hands are most in the rendered camera's view."""
    for seed, name in enumerate(TESTS, start=21):
        forecaster, scorer = Forecaster("cpu"), Scorer()
        for path in sorted((DATA / "motion/test" / name).glob("*.npz"), key=share_in_view, reverse=True):
            if scorer.duration_s < 40:
                for moment in scene_moments(Scene(seed, 40, path, (424, 318)), forecaster, Job(path)):
                    scorer.add(moment)
                forecaster.reset()
        scorer.finish()
        scores = scorer.summary() | {"models": name, "truth": "the rendered truth", "notes": []}
        lines = (line for line in aligned(table(scores, "world", False)) if "forecast" in line or "ahead" in line)
        print(*facts(scores), *lines, sep="\n", flush=True)


if __name__ == "__main__":
    configure_process()
    {"rates": rates, "parts": parts, "sources": sources, "scenes": scenes}[sys.argv[1]]()

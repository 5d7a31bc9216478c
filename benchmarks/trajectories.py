"""3D trajectories on recorded motion: other rates, the worst minutes, and what each input earns.

trajectories.py rates   DATA
trajectories.py parts   DATA OUT    trains three short models into OUT
trajectories.py sources DATA OUT    trains one with whole sources left out
trajectories.py scenes  DATA        end to end, on rendered scenes that test recordings drive
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from ego_forecast_ros import Forecaster
from ego_forecast_ros.cli.main import main
from ego_forecast_ros.evaluation.baselines import FORECAST, baseline_paths
from ego_forecast_ros.evaluation.metrics import ade, displacement_errors
from ego_forecast_ros.evaluation.recordings import scene_records
from ego_forecast_ros.evaluation.report.tables import facts, table
from ego_forecast_ros.evaluation.scorer import Scorer
from ego_forecast_ros.geometry.poses import untransform_each
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.support.text import aligned
from ego_forecast_ros.support.timing import FUTURE_STEPS, STEP_HZ
from ego_forecast_ros.trajectories import features

from motion import is_in_view, people, read_palms_and_camera, stream

TEST_SOURCES = ("jov_place", "tars_cafe", "ue_adl")
PAST_FRAMES = 10  # a sample needs this many observations, and the next second's truth
# The baseline is the best of these on the scored data itself, so it is as strong as it can be.
BASELINE_SPANS = (2, 3, 4, 6)
BASELINE_DECAYS = (0, 0.7, 0.8, 0.9, 0.96)

# rates
VARIATIONS = ({"rate_hz": 15}, {"rate_hz": 60}, {"dropped": 0.2}, {"adapt": False})
FRAMES_PER_MINUTE = 60 * STEP_HZ
MIN_SAMPLES_PER_MINUTE = 100
ACCEPTABLE_RATIO = 1.05

# parts: the feature channels that carry each input
ABLATED_CHANNELS = {"nothing": [], "head motion": [*range(18, 30)], "the other hand": [*range(9, 15), 16]}
ABLATION_TRAINING_STEPS = 2500

# sources
LEFT_OUT = ("ue_adl", "dfki_pnp", "tars_cafe", "kth_handover")
FOLD_TRAINING_STEPS = 3000
COLD_CLIP_FRAMES = 12 * STEP_HZ
RECORDINGS_PER_SOURCE = 40

# scenes
FIRST_SEED = 21
SECONDS_PER_SOURCE = 40
SCENE_SIZE = (424, 318)
SCENE_TAN_HALF_VIEW = (0.7, 0.5)


class Sample(NamedTuple):
    person: int
    frame: int  # counted through all of the person's recordings
    hand: int


def samples(runs, **options):
    """Yield each sample with its past, its forecast and its true future. Each list of recordings starts afresh."""
    for person, paths in enumerate(runs):
        first_frame = 0
        for _, true_m, seen_m, forecasts in stream(paths, **options):
            for index in range(PAST_FRAMES - 1, len(forecasts) - FUTURE_STEPS):
                for hand in (0, 1):
                    past_m = seen_m[index + 1 - PAST_FRAMES : index + 1, hand]
                    future_m = true_m[index + 1 : index + 1 + FUTURE_STEPS, hand]
                    if forecasts[index] and np.isfinite(past_m).all() and np.isfinite(future_m).all():
                        forecast_m = forecasts[index].positions_m[hand]
                        yield Sample(person, first_frame + index, hand), past_m, forecast_m, future_m
            first_frame += len(forecasts)


def sample_errors(runs, **options):
    """By sample, the 1 s ADE of the forecast and of the best baseline. A missing forecast holds still."""
    keys, *arrays = zip(*samples(runs, **options), strict=True)
    pasts_m, forecasts_m, futures_m = map(np.array, arrays)
    forecasts_m = np.where(np.isnan(forecasts_m), pasts_m[:, -1:], forecasts_m)
    forecast_errors_m = ade(displacement_errors(forecasts_m, futures_m))
    candidates = []
    for span in BASELINE_SPANS:
        velocities_m = (pasts_m[:, -1] - pasts_m[:, -1 - span]) / span
        for decay in BASELINE_DECAYS:
            (paths_m,) = baseline_paths(pasts_m[:, -1], velocities_m, decays=[decay])
            candidates.append(ade(displacement_errors(paths_m, futures_m)))
    baseline_errors_m = min(candidates, key=np.mean)
    return dict(zip(keys, np.column_stack([forecast_errors_m, baseline_errors_m]), strict=True))


def ratio_of_means(pairs):
    first, second = np.mean(list(pairs), 0)
    return first / second


def ratio_to_baseline(runs, **options):
    return ratio_of_means(sample_errors(runs, **options).values())


def ratios_by_minute(errors):
    by_minute = defaultdict(list)
    for sample, pair in errors.items():
        by_minute[sample.person, sample.frame // FRAMES_PER_MINUTE].append(pair)
    return [ratio_of_means(pairs) for pairs in by_minute.values() if len(pairs) >= MIN_SAMPLES_PER_MINUTE]


def rates(data):
    """The ratio to the baseline, and then the factor by which each variation changes the forecast's error."""
    minutes = []
    for name in TEST_SOURCES:
        wearers = people(data / "motion/test" / name)
        default = sample_errors(wearers)
        minutes += ratios_by_minute(default)
        print(name, f"{ratio_of_means(default.values()):.3f}", end="")
        for options in VARIATIONS:
            varied = sample_errors(wearers, **options)
            factor = ratio_of_means((varied[sample][0], default[sample][0]) for sample in varied)
            print(f"; {options}: x{factor:.3f}", end="", flush=True)
        print()
    acceptable = np.mean(np.array(minutes) <= ACCEPTABLE_RATIO)
    print(f"{acceptable:.1%} of {len(minutes)} minutes within {ACCEPTABLE_RATIO}; worst {max(minutes):.2f}")


def train_once(data, out, steps):
    if not (out / "usst.json").exists():
        assert main(["train", "usst", f"--data={data}", f"--out={out}", f"--steps={steps}"]) == 0


def encode_without(channels, *arguments):
    encoded = features.encode(*arguments)
    encoded.features[..., channels] = 0
    return encoded


def parts(data, out):
    """Train and score with one input zeroed."""
    for part, channels in ABLATED_CHANNELS.items():
        encode = partial(encode_without, channels)
        models = out / part
        with (
            patch("ego_forecast_ros.training.usst.batches.encode", encode),
            patch("ego_forecast_ros.trajectories.realtime.encode", encode),
        ):
            train_once(data, models, ABLATION_TRAINING_STEPS)
            folders = [data / "motion/test" / name for name in TEST_SOURCES]
            ratios = [ratio_to_baseline(people(folder), models=models, adapt=False) for folder in folders]
        print(f"without {part}:", *(f"{ratio:.3f}" for ratio in ratios), flush=True)


def link_training_sources(data, corpus, left_out):
    folder = corpus / "motion/train"
    folder.mkdir(parents=True, exist_ok=True)
    for source in (data / "motion/train").iterdir():
        link = folder / source.name
        if source.is_dir() and source.name not in left_out and not link.exists():
            link.symlink_to(source.resolve())


def sources(data, out):
    """Score the start of recordings from sources that training never saw: without adaptation, and adapting afresh."""
    link_training_sources(data, out / "data", LEFT_OUT)
    train_once(out / "data", out, FOLD_TRAINING_STEPS)
    for name in LEFT_OUT:
        paths = sorted((data / "motion/train" / name).glob("*.npz"))
        clips = [[path] for path in paths[:: max(len(paths) // RECORDINGS_PER_SOURCE, 1)]]
        options = {"models": out, "clip_frames": COLD_CLIP_FRAMES}
        ratios = [ratio_to_baseline(clips, adapt=adapt, **options) for adapt in (False, True)]
        print(name, *(f"{ratio:.3f}" for ratio in ratios), flush=True)


def fraction_in_view(path):
    """Of a recording's frames, those with a palm in the rendered camera's view."""
    palms_m, world_T_camera = read_palms_and_camera(path)
    palms_camera_m = untransform_each(world_T_camera[:, None], palms_m)
    return is_in_view(palms_camera_m, SCENE_TAN_HALF_VIEW).any(1).mean()


def scenes(data):
    """From each source, render the recordings whose hands are most in view."""
    for seed, name in enumerate(TEST_SOURCES, start=FIRST_SEED):
        forecaster = Forecaster("cpu")
        scorer = Scorer()
        for path in sorted((data / "motion/test" / name).glob("*.npz"), key=fraction_in_view, reverse=True):
            if scorer.duration_s >= SECONDS_PER_SOURCE:
                break
            for record in scene_records(Scene(seed, SECONDS_PER_SOURCE, path, SCENE_SIZE), forecaster):
                scorer.add(record)
            forecaster.reset()
        scorer.finish()
        scores = scorer.summary() | {"models": name, "truth": "the rendered truth", "notes": []}
        headings, *rows = aligned(table(scores, "world", intervals=False))
        print(*facts(scores), headings, *(row for row in rows if FORECAST in row), sep="\n", flush=True)


if __name__ == "__main__":
    configure_process()
    benchmark = {"rates": rates, "parts": parts, "sources": sources, "scenes": scenes}[sys.argv[1]]
    benchmark(*map(Path, sys.argv[2:]))

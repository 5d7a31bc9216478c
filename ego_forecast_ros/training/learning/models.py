"""Train each forecaster that the footage allows, and keep those that turn out better."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ego_forecast_ros.networks.weights import Weights
from ego_forecast_ros.runtimes.find import read_weights
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.support.timing import STEP_HZ
from ego_forecast_ros.support.windows import true_runs
from ego_forecast_ros.training.clip_data import Site
from ego_forecast_ros.training.egogan.realtime import train_egogan
from ego_forecast_ros.training.footage import Clip
from ego_forecast_ros.training.learning.comparison import Comparison, compare
from ego_forecast_ros.training.learning.holding_out import Split, duration_s, hold_out
from ego_forecast_ros.training.learning.replay import Networks, store_palm_offsets
from ego_forecast_ros.training.options import Options
from ego_forecast_ros.training.run import Run, torch_session
from ego_forecast_ros.training.usst.motion_data import Tracks
from ego_forecast_ros.training.usst.realtime import train_image, train_world

# Training is as long as the footage can support, within these limits.
MIN_STEPS = 200
MAX_STEPS = 6_000
MIN_TRACKED_S = 1  # of samples whose palm is followed for a whole second, on each side of the split
VISUAL_FOLDER = "visual"  # for `usst` with a visual branch, beside the one without
log = logging.getLogger(__name__)


class Recipe(NamedTuple):
    train: Callable[[Run], None]
    steps_per_minute: int  # empirical
    usable_parts: Callable[[Clip], list[Clip]]
    palms_field: str
    needs: str


def _with_images(clip: Clip) -> list[Clip]:
    return [clip] if clip.footage.has_images else []


def _with_pose(clip: Clip) -> list[Clip]:
    """The world may be another one after the pose has been lost, so a clip ends there."""
    runs = true_runs(np.isfinite(clip.column("world_T_camera")).all((1, 2)))
    return [part for run in runs for part in clip.footage.clips(clip.frames[run.start : run.stop])]


# In this order, because the masks are shifted by the palms' forecasts.
RECIPES = {
    "usst": Recipe(train_world, 40, _with_pose, "palms_m", "hands in 3D, from depth or a log"),
    "usst_image": Recipe(train_image, 40, _with_images, "palms", "hands in images"),
    "egogan": Recipe(train_egogan, 60, _with_images, "palms", "hands in images"),
}
VISUAL_RECIPE = RECIPES["usst"]._replace(train=partial(train_world, visual=True))


class Outcome(NamedTuple):
    model: str
    split: Split
    comparison: Comparison
    kept: Weights | None
    visual: Comparison | None = None  # of the trained model, without a visual branch and with one

    def summary(self) -> dict[str, Any]:
        summary = self.comparison.summary() | {
            "training_s": duration_s(self.split.training),
            "held_out_s": duration_s(self.split.held_out),
            "held_out_recordings": list(map(str, self.split.held_out_recordings)),
            "held_out_whole": not self.split.is_cut_in_time,
        }
        return summary | {"visual_branch": self.visual.summary()} if self.visual else summary


def improve(
    start: dict[str, Weights],
    recordings: dict[Path, list[Clip]],
    named: Collection[Path],
    folder: Path,
    steps: int | None,
    seed: int,
    models: Collection[str] = tuple(RECIPES),
) -> list[Outcome]:
    """`named` are the recordings to hold out, if the user chose. A model that is finished in `folder` is not redone."""
    networks: dict[str, Any] = {model: OnnxNetwork(start[model]) for model in RECIPES}
    outcomes = []
    for model in models:
        recipe = RECIPES[model]
        usable = {path: _parts_with_hands(clips, recipe) for path, clips in recordings.items()}
        split = hold_out(usable, named)
        if min(_tracked_s(split.training, recipe), _tracked_s(split.held_out, recipe)) < MIN_TRACKED_S:
            verdict = f"not trained: it needs {recipe.needs}, both to train on and to hold out"
            outcomes.append(Outcome(model, split, Comparison([], False, verdict), None))
            continue
        options = Options(model, folder, folder, steps or _steps_for(split, recipe), seed)
        trained = _trained(options, split, recipe, start[model], networks)
        visual = None
        if model == "usst" and _has_images(split.training) and _has_images(split.held_out):
            trained, visual = _try_visual_branch(options, split, start[model], trained)
        candidates = networks | {model: OnnxNetwork(trained)}
        comparison = compare(model, split.held_out, networks, candidates)
        if comparison.is_better:
            networks = candidates
        elif visual and visual.is_better:
            visual = Comparison(visual.measures, False, "not kept: it helps, but the model is not kept")
        outcomes.append(Outcome(model, split, comparison, trained if comparison.is_better else None, visual))
    return outcomes


def _has_images(clips: list[Clip]) -> bool:
    return any(clip.footage.has_images for clip in clips)


def _try_visual_branch(options: Options, split: Split, start: Weights, without: Weights) -> tuple[Weights, Comparison]:
    """Repeat the run that gave `without`, with a visual branch. Return the better weights, and the comparison."""
    options = replace(options, out=options.out / VISUAL_FOLDER)
    with_branch = _trained(options, split, VISUAL_RECIPE, start, {})
    before: Networks = {options.model: OnnxNetwork(without)}
    after: Networks = {options.model: OnnxNetwork(with_branch)}
    comparison = compare(options.model, split.held_out, before, after)
    return with_branch if comparison.is_better else without, comparison


def _parts_with_hands(clips: list[Clip], recipe: Recipe) -> list[Clip]:
    parts = (part for clip in clips for part in recipe.usable_parts(clip))
    return [part for part in parts if np.isfinite(part.column(recipe.palms_field)).any()]


def _tracked_s(clips: list[Clip], recipe: Recipe) -> float:
    tracks = (clip.at_steps(recipe.palms_field) for clip in clips)
    return sum(Tracks([track.reshape(len(track), -1)], track.shape[2]).usable.sum() for track in tracks) / STEP_HZ


def _steps_for(split: Split, recipe: Recipe) -> int:
    return int(np.clip(recipe.steps_per_minute * duration_s(split.training) / 60, MIN_STEPS, MAX_STEPS))


def _trained(options: Options, split: Split, recipe: Recipe, start: Weights, networks: Networks) -> Weights:
    if not (options.out / f"{options.model}.json").exists():
        minutes = [duration_s(clips) / 60 for clips in (split.training, split.held_out)]
        name = f"{options.model} with a visual branch" if recipe is VISUAL_RECIPE else options.model
        log.info("training %s on %.1f minutes, with %.1f held out", name, *minutes)
        if options.model == "egogan":
            store_palm_offsets(split.training + split.held_out, networks)
        with torch_session(options.seed):
            recipe.train(Run(options, Site(options.out, split.training, split.held_out), start))
    return read_weights(options.out)[options.model]

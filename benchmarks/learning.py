"""What `learn` adds for a person whom it never saw, and what EgoGAN's head-motion generator earns.

Usage: learning.py people|head-motion DIR WORK [--steps N]

DIR holds PERSON/*.mp4. WORK keeps the footage and the models, so that a stopped run resumes.
`people` holds out each person in turn. `head-motion` trains each variant from scratch, with three seeds, on all but the
last person, and scores the network alone on that person, without online learning.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from ego_forecast_ros.recordings.jobs import Job
from ego_forecast_ros.runtimes.find import find_weights
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.training.clip_data import Site
from ego_forecast_ros.training.egogan.realtime import train_egogan
from ego_forecast_ros.training.learning.comparison import compare
from ego_forecast_ros.training.learning.models import improve
from ego_forecast_ros.training.learning.perception import perceive_all
from ego_forecast_ros.training.options import Options
from ego_forecast_ros.training.run import Run, torch_session

VARIANTS = ("none", "regressed", "gan")
SEEDS = range(3)


def leave_each_person_out(recordings, work, steps):
    shipped = find_weights()
    figures = {}
    for person in sorted({path.parent for path in recordings}):
        own = {path for path in recordings if path.parent == person}
        _, palms, masks = improve(shipped, recordings, own, work / f"{person.name}-{steps}", steps, seed=0)
        print(f"{person.name}: usst_image {palms.comparison.verdict}; egogan {masks.comparison.verdict}")
        # `learn` changes one model at a time. Here all that it kept is compared with all that is shipped.
        learned = {outcome.model: outcome.kept or shipped[outcome.model] for outcome in (palms, masks)}
        before, after = ({model: OnnxNetwork(weights[model]) for model in learned} for weights in (shipped, learned))
        for measure in [*palms.comparison.measures, *compare("egogan", masks.split.held_out, before, after).measures]:
            figures.setdefault(measure.name, []).append(measure.values[0])
            print(f"{person.name}: {measure.name}: {measure.values[0].round(3)}", flush=True)
    for name, values in figures.items():
        print(f"mean before and after: {name}: {np.mean(values, 0).round(3)}")


def compare_head_motions(recordings, work, steps):
    last_person = max(recordings).parent
    training = [clip for path, clips in recordings.items() if path.parent != last_person for clip in clips]
    held_out = [clip for path, clips in recordings.items() if path.parent == last_person for clip in clips]
    for seed in SEEDS:
        for variant in VARIANTS:
            out = work / f"{variant}-{seed}-{steps}"
            card = out / "egogan.json"
            if not card.exists():
                options = Options("egogan", out, out, steps, seed, head_motion=variant)
                with torch_session(seed):
                    train_egogan(Run(options, Site(out, training, held_out), None))
            print(f"{variant}, seed {seed}: {json.loads(card.read_bytes())['validation']}", flush=True)


if __name__ == "__main__":
    experiments = {"people": leave_each_person_out, "head-motion": compare_head_motions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int)
    args = parser.parse_args()
    configure_process()
    videos = sorted(args.folder.glob("*/*.mp4"))
    footage = perceive_all([Job(video) for video in videos], args.work)
    clips = {video: each.clips() for video, each in zip(videos, footage, strict=True)}
    experiments[args.experiment](clips, args.work, args.steps)

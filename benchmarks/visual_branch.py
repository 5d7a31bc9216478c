"""What the visual branch adds when `learn` trains 3D USST on rendered RGB-D. Usage: visual_branch.py WORK [STEPS]

Each recording is another wearer in another room, who reaches for the things on a table. A quarter are held out.
WORK keeps the footage and the models, so that a stopped run resumes.
"""

import sys
from contextlib import ExitStack
from pathlib import Path

from ego_forecast_ros import Forecaster
from ego_forecast_ros.runtimes.find import find_weights
from ego_forecast_ros.scene.scene import Scene
from ego_forecast_ros.support.process import configure_process
from ego_forecast_ros.training.footage import Footage, FootageWriter
from ego_forecast_ros.training.learning.models import improve
from ego_forecast_ros.training.learning.perception import add_frames

SEEDS = range(100, 132)
HELD_OUT_ONE_IN = 4
DURATION_S = 15
SIZE = (320, 240)
RATE_HZ = 15


def perceived(seed, folder):
    if not folder.exists():
        scene = Scene(seed, DURATION_S, size=SIZE, rate_hz=RATE_HZ)
        frames = (scene.render(index, scene.motion.at(index / RATE_HZ))[0] for index in range(scene.frame_count))
        partial = folder.with_suffix(".partial")
        with ExitStack() as stack:
            add_frames(frames, Forecaster("cpu", roll="upright", adapt=False), FootageWriter(partial, stack))
        partial.rename(folder)
    return Footage(folder).clips()


def main(work, steps=None):
    folders = {seed: work / f"room{seed}" for seed in SEEDS}
    recordings = {folder: perceived(seed, folder) for seed, folder in folders.items()}
    held_out = list(recordings)[::HELD_OUT_ONE_IN]
    (outcome,) = improve(find_weights(), recordings, held_out, work / f"models-{steps}", steps, seed=0, models=["usst"])
    for title, comparison in (("shipped, then learned", outcome.comparison), ("without, then with", outcome.visual)):
        print(f"{title}: {comparison.verdict}")
        for measure in comparison.measures:
            print(f"  {measure.summary()}")


if __name__ == "__main__":
    configure_process()
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))

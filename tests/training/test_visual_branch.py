"""`learn` keeps a visual branch only where the scene tells something that the motion does not."""

from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ego_forecast_ros.runtimes.find import find_weights, read_weights
from ego_forecast_ros.runtimes.with_onnx import OnnxNetwork
from ego_forecast_ros.training.clip_data import Site
from ego_forecast_ros.training.footage import Footage, FootageWriter
from ego_forecast_ros.training.learning import comparison, models
from ego_forecast_ros.training.learning.replay import replay_world
from ego_forecast_ros.training.options import Options
from ego_forecast_ros.training.run import Run, torch_session
from ego_forecast_ros.training.usst import realtime
from ego_forecast_ros.training.usst.motion_data import Tracks
from ego_forecast_ros.training.usst.site_surroundings import SiteSurroundings
from ego_forecast_ros.trajectories.surroundings import UNKNOWN

from helpers import stamp

RATE_HZ = 10
NO_FEATURES = np.zeros((4, 48, 64), np.float32)


def write(folder, palms_m, surroundings_m):
    with ExitStack() as stack:
        writer = FootageWriter(folder, stack)
        for index, (palm_m, around_m) in enumerate(zip(palms_m, surroundings_m, strict=True)):
            both_m = np.array([[np.nan] * 3, palm_m])
            writer.add(stamp(index, RATE_HZ), NO_FEATURES, around_m, palms_m=both_m, world_T_camera=np.eye(4))
    return Footage(folder).clips()


def reaches(folder, count, seed):
    """Each second, a hand goes up or down at random. The depth around it tells where it will be in half a second."""
    heights_m = np.random.default_rng(seed).choice([-0.1, 0.1], count + 1)
    times_s = np.arange(count * RATE_HZ) / RATE_HZ
    now_m, soon_m = (np.interp(times_s + ahead_s, range(count + 1), heights_m) for ahead_s in (0, 0.5))
    surroundings_m = np.broadcast_to((soon_m - now_m)[:, None, None, None], (len(times_s), 2, 12, 12))
    return write(folder, [(0, height_m, 0.5) for height_m in now_m], surroundings_m)


@pytest.fixture
def small(monkeypatch):
    config = {"dimensions": 3, "width": 16, "heads": 2, "layers": 1, "tokens": 6, "transitions": 1}
    monkeypatch.setattr(realtime, "WORLD_CONFIG", config)
    monkeypatch.setattr(realtime, "LEARNING_RATE", 0.01)
    monkeypatch.setattr(realtime, "BATCH_SIZE", 32)
    monkeypatch.setattr(realtime, "VALIDATION_SIZE", 32)


@pytest.mark.usefixtures("small")
def test_the_branch_learns_to_read_the_scene(tmp_path, monkeypatch):
    site = Site(tmp_path, reaches(tmp_path / "seen", 30, 0), reaches(tmp_path / "new", 10, 1))
    with torch_session(0):
        realtime.train_world(Run(Options("usst", tmp_path, tmp_path, steps=60), site, None), visual=True)
    networks = {"usst": OnnxNetwork(read_weights(tmp_path)["usst"])}

    def total_error_m():
        return sum(sums[0] for _, sums in replay_world(site.clips["val"], networks))

    with_depth_m = total_error_m()
    monkeypatch.setattr(Footage, "surroundings_m", lambda *_: UNKNOWN)
    assert with_depth_m < 0.9 * total_error_m()


@pytest.mark.parametrize(("helps", "beats_start"), [(False, True), (True, False), (True, True)])
def test_the_branch_and_the_model_must_each_be_better(helps, beats_start, tmp_path, monkeypatch):
    verdicts = iter([helps, beats_start])
    monkeypatch.setattr(models, "OnnxNetwork", lambda weights: weights)
    monkeypatch.setattr(models, "_trained", lambda _, __, recipe, *___: recipe)
    monkeypatch.setattr(models, "compare", lambda *_: comparison.Comparison([], next(verdicts), ""))
    recordings = {tmp_path / name: reaches(tmp_path / name, 4, 0) for name in "ab"}
    (outcome,) = models.improve(
        find_weights(), recordings, {tmp_path / "b"}, tmp_path, steps=1, seed=0, models=["usst"]
    )
    better = models.VISUAL_RECIPE if helps else models.RECIPES["usst"]
    assert outcome.kept is (better if beats_start else None)
    assert outcome.summary()["visual_branch"]["kept"] == (helps and beats_start)


@pytest.mark.usefixtures("small")
def test_training_without_surroundings_drops_the_branch(visual_usst, tmp_path):
    clips = reaches(tmp_path / "take", 4, 0)
    start = read_weights(visual_usst)["usst"]
    realtime.train_world(Run(Options("usst", tmp_path, tmp_path, steps=1), Site(tmp_path, clips, clips), start))
    assert not read_weights(tmp_path)["usst"].config["visual"]


def test_a_sample_gets_the_latest_surroundings_of_its_own_clip_and_hand(tmp_path):
    numbered = np.arange(2 * 30 * 2).reshape(2, 30, 2, 1, 1) * np.ones((12, 12))  # by clip, frame and hand
    clips = [write(tmp_path / name, np.ones((30, 3)), each)[0] for name, each in zip("ab", numbered, strict=True)]
    tracks = Tracks([clip.at_steps("palms_m").reshape(-1, 6) for clip in clips], dimensions=3)
    rows = np.flatnonzero(np.isfinite(tracks.palms[:, 1, 0]))[[0, 5, 6, 87, 88]]  # each clip has 88 steps
    read = SiteSurroundings(clips, tracks)(rows, np.array([0, 1, 0, 0, 1]))
    assert_array_equal(read[:, 0, 0], [0, 3, 4, 58, 61])

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ego_forecast_ros.images.evidence import ImageEvidence
from ego_forecast_ros.runtimes.select import load_networks
from ego_forecast_ros.trajectories.forecaster import ImageForecaster

from helpers import stamp


@pytest.fixture(scope="module")
def network():
    return load_networks(["usst_image"], "cpu")[0][0]


def stirring(steps):
    angles = 2 * np.pi * np.asarray(steps)[:, None] / [45, 50]
    return np.stack([[-0.2, 0.2] + 0.1 * np.cos(angles), 0.1 * np.sin(angles)], 2)


def errors(network, steps, evidence):
    forecaster, palms = ImageForecaster(network), stirring(range(steps[-1] + 31))
    offsets = [forecaster.step(stamp(step), palms[step], None, evidence) for step in steps]
    outcomes = [(palms[step + 1 : step + 31] - palms[step]).swapaxes(0, 1) for step in steps]
    return np.linalg.norm(np.subtract(offsets, outcomes), axis=3).mean((1, 2))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_repeated_motion_is_learned_and_the_evidence_brings_it_back(network, stride):
    evidence, brief = ImageEvidence(), range(0, 120, stride)
    without = errors(network, brief, None)[-20:].mean()
    assert errors(network, range(0, 600, stride), evidence)[-20:].mean() < 0.5 * without
    assert errors(network, brief, evidence)[-20:].mean() < 0.6 * without


def test_before_any_outcome_the_forecast_is_the_networks(network):
    assert_array_equal(errors(network, range(30), ImageEvidence()), errors(network, range(30), None))


@pytest.mark.parametrize("fault", ["gap", "jump", "hidden"])
def test_a_broken_track_is_no_outcome(network, fault):
    forecaster, evidence, palms = ImageForecaster(network), ImageEvidence(), stirring(range(50))
    steps = np.arange(50)
    if fault == "gap":
        steps[25:] += 15
    elif fault == "jump":
        palms[25:, :, 1] += 0.45
    else:
        palms[25] = np.nan
    for step, row in zip(steps.tolist(), palms, strict=True):
        forecaster.step(stamp(step), row, None, evidence)
    assert evidence.palm_outcomes == 0

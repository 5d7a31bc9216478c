import numpy as np

from ego_forecast_ros.training.segmenter.data import BYSTANDER, LEFT, STRANGER, UNSURE
from ego_forecast_ros.training.verifier.examples import blob_targets


def test_each_blob_is_labelled_by_what_lies_under_it():
    hand_logits = np.full((48, 64), -5.0)
    labels = np.zeros((48, 64), np.uint8)
    for column, label in {0: LEFT, 10: BYSTANDER, 20: STRANGER, 30: 0, 40: UNSURE}.items():
        hand_logits[10:20, column : column + 8] = 5
        labels[11:19, column : column + 8] = label  # the blobs are a little too large
    hand_logits[30, 30:33] = 5  # a speck
    is_other, weights = blob_targets(hand_logits, labels)
    assert not is_other[10:20, :8].any()
    assert is_other[10:20, [12, 22, 32]].all()
    assert (weights[10:20, [2, 12, 22, 32]] > 0).all()
    assert not weights[:, 40:].any() and not weights[20:].any()


def test_a_strangers_hand_that_touches_the_wearers_stays_theirs():
    hand_logits = np.full((48, 64), -5.0)
    hand_logits[10:, 20:30] = 5
    labels = np.zeros((48, 64), np.uint8)
    labels[10:20, 20:30] = STRANGER
    labels[20:, 20:30] = LEFT
    is_other, _ = blob_targets(hand_logits, labels)
    assert np.array_equal(is_other[10:, 20:30], labels[10:, 20:30] == STRANGER)

"""Rehearsal keeps what the starting weights know, and never resists a correction."""

import pytest
import torch

from ego_forecast_ros.networks.segmenter import HAND, SIDE
from ego_forecast_ros.training.segmenter.data import LEFT
from ego_forecast_ros.training.segmenter.losses import rehearsal_loss

LEFT_HAND = (0, slice(20, 40), slice(10, 30))


def held_cells(start_logits, has_hand=True):
    """Where a change of the logits is resisted."""
    labels = torch.zeros(1, 192, 256, dtype=torch.uint8)
    if has_hand:
        labels[0, 80:160, 40:120] = LEFT
    logits = (start_logits + 1).requires_grad_()
    rehearsal_loss(logits, start_logits, labels).backward()
    return (logits.grad != 0).any(1)


@pytest.fixture
def right():
    logits = torch.full((1, 4, 48, 64), -5.0)
    logits[:, HAND][LEFT_HAND] = 5
    return logits


def test_an_image_that_is_known_is_held_but_for_its_mistakes(right):
    assert held_cells(right).all()
    right[0, HAND, :4, :4] = 5
    held = held_cells(right)
    assert not held[0, :4, :4].any()
    assert (~held).sum() == 16


@pytest.mark.parametrize(("channel", "logit"), [(HAND, -5), (SIDE, 5)], ids=["missed", "on the wrong side"])
def test_an_image_whose_hand_is_mistaken_is_free(right, channel, logit):
    right[:, channel][LEFT_HAND] = logit
    assert not held_cells(right).any()


def test_an_image_with_only_a_false_hand_is_free(right):
    assert not held_cells(right, has_hand=False).any()

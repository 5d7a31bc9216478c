import numpy as np
import pytest

from ego_forecast_ros import Frame
from ego_forecast_ros.geometry.camera import denormalise_px
from ego_forecast_ros.hands.finder import HandFinder

from helpers import stamp

RGB = np.zeros((48, 64, 3), np.uint8)


class Networks:
    """A segmenter that takes every blob for the wearer's, and a verifier that refuses those right of the middle."""

    def __init__(self):
        self.finder = HandFinder(lambda _: [self.logits[None]], self.verify)
        self.asked = 0

    def verify(self, rgb, hand_logits):
        assert rgb.shape == (1, 96, 128, 3) and np.array_equal(hand_logits[0], self.logits[0])
        self.asked += 1
        return [np.where(np.arange(64) < 32, -6.0, 6.0) + 0 * hand_logits]

    def step(self, index, *columns):
        self.logits = np.full((4, 48, 64), -3, np.float32)
        for column in columns:
            self.logits[0, 20:30, column : column + 8] = 8
        return self.finder.step(Frame(stamp(index), RGB))


def test_a_refused_blob_is_neither_the_wearers_nor_part_of_the_room():
    hands = Networks().step(0, 10, 45)
    mask = hands.mask((64, 48))
    assert mask[25, 14] and not mask[:, 32:].any()
    assert hands.all_hands[25, [14, 49]].all()


def test_a_doubted_blob_stays_in_the_mask_and_takes_no_palm_from_the_wearer():
    logits = np.full((4, 48, 64), -3, np.float32)
    logits[0, 20:30, 10:18] = logits[0, 20:30, 40:48] = 8
    logits[2, 25, 14] = 5
    logits[2, 25, 39:49] = 9  # both are left hands, and the doubted one has the plainer palm, out to its soft edge
    verdicts = np.where(np.arange(64) < 32, -6.0, 2.0) + np.zeros((1, 48, 1))
    hands = HandFinder(lambda _: [logits[None]], lambda *_: [verdicts]).step(Frame(0, RGB))
    assert hands.mask((64, 48))[25, [14, 44]].all()
    assert denormalise_px(hands.palms, (64, 48))[0] == pytest.approx((14, 25), abs=0.1)


def test_a_verdict_follows_its_blob_until_it_has_aged():
    networks = Networks()
    kept = [networks.step(index, 22 + 2 * index).mask((64, 48)).any() for index in range(8)]
    assert all(kept) and networks.asked == 1
    assert not [networks.step(index, 38).mask((64, 48)).any() for index in range(8, 30)][-1]
    assert networks.asked <= 4


def test_a_new_blob_is_judged_in_its_first_frame():
    networks = Networks()
    networks.step(0, 10)
    assert not networks.step(1, 10, 45).mask((64, 48))[:, 32:].any()
    assert networks.asked == 2


@pytest.mark.parametrize("index", [5, 4, 100], ids=["the same stamp", "an earlier one", "a gap"])
def test_no_verdict_is_carried_over_a_break(index):
    networks = Networks()
    networks.step(5, 10)
    networks.step(index, 10)
    assert networks.asked == 2


def test_an_empty_picture_is_not_verified():
    networks = Networks()
    assert np.isnan(networks.step(0).palms).all()
    assert networks.asked == 0

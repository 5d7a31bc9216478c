import numpy as np
import pytest
import torch

from ego_forecast_ros.networks.segmenter import HAND, OWNER
from ego_forecast_ros.training.segmenter.bystanders import Person, paste_person
from ego_forecast_ros.training.segmenter.data import BYSTANDER, RIGHT, Example
from ego_forecast_ros.training.segmenter.figures import Figure, draw_figure
from ego_forecast_ros.training.segmenter.gloves import dye, undye
from ego_forecast_ros.training.segmenter.losses import label_losses, retention_loss

UNKNOWN_PALMS = torch.full((1, 2, 2), torch.nan)


@pytest.mark.parametrize("seed", range(5))
def test_the_mask_of_a_pasted_person_says_where_the_image_changed(seed):
    person = Person(np.full((240, 320, 3), 128, np.uint8), np.full((240, 320), 255, np.uint8))
    image, mask = paste_person(person, np.zeros((192, 256, 3), np.uint8), np.random.default_rng(seed))
    assert image[mask].any(1).all()
    assert image[~mask].mean() < 0.1 * image[mask].mean()


def test_a_blue_glove_is_made_bare_and_the_rest_is_kept():
    blue = np.full((192, 256, 3), (20, 60, 200), np.uint8)
    on_hand = np.zeros((192, 256), bool)
    on_hand[100:, 100:150] = True
    bare = undye(blue, on_hand, np.random.default_rng(0))
    red, green, less_blue = bare[150, 125]
    assert red > green > less_blue
    assert np.array_equal(bare[:90], blue[:90])


def test_gloves_come_in_black_white_and_every_hue():
    rng = np.random.default_rng(0)
    grey = np.full((192, 256, 3), 120, np.uint8)
    colours = np.array([dye(grey, np.ones((192, 256), np.uint8), rng)[96, 128] for _ in range(100)], float)
    assert (colours.max(1) < 50).any()
    assert (colours.min(1) > 200).any()
    assert set(colours[np.ptp(colours, axis=1) > 60].argmax(1)) == {0, 1, 2}


def test_a_hand_in_a_bystanders_picture_stays_a_hand_but_becomes_someone_elses():
    labels = torch.full((1, 192, 256), BYSTANDER, dtype=torch.uint8)
    labels[:, 128:, 160:] = RIGHT
    start_logits = torch.zeros(1, 4, 48, 64)
    start_logits[:, HAND] = 4
    logits = torch.zeros(1, 4, 48, 64, requires_grad=True)
    loss = label_losses(logits, labels, UNKNOWN_PALMS)[0] + retention_loss(logits, start_logits, labels)
    loss.backward()
    descent = -logits.grad[0]
    assert descent[HAND, 10, 10] > 0
    assert descent[OWNER, 10, 10] > 0
    assert descent[OWNER, 40, 50] < 0


def test_a_figures_hands_are_drawn_where_its_mask_says(rendered):
    frame, truth = rendered[0]
    palms_px = np.array([np.argwhere(side == truth.hand_mask.T).mean(0) for side in (1, 2)])
    hands = Example(frame.rgb, truth.hand_mask, palms_px, palms_px + (0, 25))
    portrait = np.full((275, 225, 3), (200, 0, 0), np.uint8)
    black = np.zeros((192, 256, 3), np.uint8)
    figures = [draw_figure(Figure(portrait, hands), black, [black], np.random.default_rng(seed)) for seed in range(20)]
    on_hands = np.vstack([image[mask] for image, mask in figures])
    assert len(on_hands) > 20 * 100
    assert np.mean(on_hands[:, 0] > 3 * on_hands[:, 1:].max(1).astype(int)) > 0.6  # the face's colour, unless gloved

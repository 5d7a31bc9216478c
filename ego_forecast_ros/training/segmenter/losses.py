"""The segmenter's losses against labels. Their weights are empirical."""

import torch
from torch import Tensor
from torch.nn import functional

from ego_forecast_ros.networks.blocks import upsample
from ego_forecast_ros.networks.segmenter import HAND, OWNER, PALM, SIDE
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.training.segmenter.data import LEFT, RIGHT, STRANGER, UNSURE

CROSS_ENTROPY_WEIGHT = 3
DICE_WEIGHT = 0.7
DICE_SMOOTHING = 60  # in half-resolution pixels; it keeps the loss defined for an image without hands
CLASSIFICATION_WEIGHT = 0.25  # of the side and the owner
PALM_WEIGHT = 0.08

MIN_HAND_CELLS = 4  # a smaller hand's palm is not trained
PALM_STD_CELLS = 0.9
MIN_PALM_TARGET = 1e-4  # a cell with more of the target than this competes, even if it is off the hand
EXCLUDED_LOGIT = -30


def label_losses(logits: Tensor, labels: Tensor, palms_cells: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and its parts. `labels` are at the input's size, and `palms_cells` (B, 2, 2) on the grid."""
    one_hot = torch.stack([labels == label for label in (LEFT, RIGHT, STRANGER, UNSURE)], dim=1).float()
    # The fraction of each class in every pixel at half the input's resolution, which is twice the grid's.
    hand_fractions, unsure = functional.avg_pool2d(one_hot, 2).split([3, 1], dim=1)
    hand = _hand_loss(logits, hand_fractions.sum(1), supervised=unsure[:, 0] == 0)

    wearer, stranger = functional.avg_pool2d(hand_fractions, 2).split([2, 1], dim=1)
    side = _binary_loss(logits[:, SIDE], negative=wearer[:, 0], positive=wearer[:, 1])
    owner_logits = logits[:, OWNER:].sum(1)  # zero for a network without that channel
    owner = _binary_loss(owner_logits, negative=wearer.sum(1), positive=stranger[:, 0])
    palm = _palm_loss(logits, wearer, palms_cells)

    total = hand + CLASSIFICATION_WEIGHT * (side + owner) + PALM_WEIGHT * palm
    return total, {"hand": hand, "side": side, "owner": owner, "palm": palm}


def _hand_loss(logits: Tensor, target: Tensor, supervised: Tensor) -> Tensor:
    hand_logits = upsample(logits[:, HAND : HAND + 1])[:, 0]
    cross_entropy = functional.binary_cross_entropy_with_logits(hand_logits, target, weight=supervised.float())
    predicted = hand_logits.sigmoid() * supervised
    overlap = (predicted * target).sum((1, 2))
    dice = 1 - (2 * overlap + DICE_SMOOTHING) / ((predicted + target).sum((1, 2)) + DICE_SMOOTHING)
    return CROSS_ENTROPY_WEIGHT * cross_entropy + DICE_WEIGHT * dice.mean()


def _binary_loss(logits: Tensor, negative: Tensor, positive: Tensor) -> Tensor:
    """Cross-entropy over only those cells that belong to one of the two classes."""
    log_likelihood = negative * functional.logsigmoid(-logits) + positive * functional.logsigmoid(logits)
    return -log_likelihood.sum() / ((negative + positive).sum() + 1)


def _palm_loss(logits: Tensor, hands: Tensor, palms_cells: Tensor) -> Tensor:
    """Cross-entropy against a Gaussian at each palm. As at inference, the softmax covers only that hand's cells."""
    inside_grid = ((palms_cells > 0) & (palms_cells < palms_cells.new_tensor(GRID_SIZE) - 1)).all(2)
    trained = inside_grid & (hands.sum((2, 3)) > MIN_HAND_CELLS)
    image_indices = trained.nonzero()[:, 0]
    centres = palms_cells[trained]

    offsets_x = torch.arange(GRID_SIZE[0], device=centres.device) - centres[:, 0, None]
    offsets_y = torch.arange(GRID_SIZE[1], device=centres.device) - centres[:, 1, None]
    squared_distances = offsets_y[:, :, None] ** 2 + offsets_x[:, None] ** 2
    target = (-squared_distances / (2 * PALM_STD_CELLS**2)).flatten(1).softmax(1)

    dilated_hands = functional.max_pool2d(hands[trained][:, None], kernel_size=3, stride=1, padding=1)
    competing = (dilated_hands.flatten(1) > 0) | (target > MIN_PALM_TARGET)
    palm_logits = logits[image_indices, PALM].flatten(1).masked_fill(~competing, EXCLUDED_LOGIT)
    return -(target * palm_logits.log_softmax(1)).sum() / max(len(image_indices), 1)

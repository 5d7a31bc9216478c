"""The segmenter's losses against labels. Their weights are empirical."""

import torch
from torch import Tensor
from torch.nn import functional

from ego_forecast_ros.networks.blocks import upsample
from ego_forecast_ros.networks.segmenter import HAND, OWNER, PALM, SIDE
from ego_forecast_ros.networks.shapes import GRID_SIZE
from ego_forecast_ros.training.segmenter.data import BACKGROUND, BYSTANDER, LEFT, RIGHT, STRANGER, UNSURE

CROSS_ENTROPY_WEIGHT = 3
DICE_WEIGHT = 0.7
DICE_SMOOTHING = 60  # in half-resolution pixels; it keeps the loss defined for an image without hands
SIDE_WEIGHT = 0.25
OWNER_WEIGHT = 0.6
WEARER_COST = 2  # of giving the wearer's hand to someone else, relative to the opposite mistake
OWNER_SMOOTHING_CELLS = 30  # a smaller region counts for less
WEARER_MARGIN_CELLS = 2  # the owner is not trained this near to the outline of the wearer's hands
PALM_WEIGHT = 0.08

MIN_HAND_CELLS = 4  # a smaller hand's palm is not trained
PALM_STD_CELLS = 0.9
MIN_PALM_TARGET = 1e-4  # a cell with more of the target than this competes, even if it is off the hand
EXCLUDED_LOGIT = -30

SURE_LOGIT = 8.0  # beyond every threshold that inference applies
CONFIDENCE_WEIGHT = 0.15
BYSTANDER_WEIGHT = 3
PALM_AND_SIDE_WEIGHT = 0.05

REHEARSAL_WEIGHT = 12
MAX_WRONG_FRACTION = 0.5  # of the hands' area, in an image that the starting weights count as knowing


def label_losses(logits: Tensor, labels: Tensor, palms_cells: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss and its parts. `labels` are at the input's size, and `palms_cells` (B, 2, 2) on the grid."""
    one_hot = torch.stack([labels == label for label in (LEFT, RIGHT, STRANGER, UNSURE, BYSTANDER)], dim=1).float()
    # The fraction of each class in every pixel at half the input's resolution, which is twice the grid's.
    fractions = functional.avg_pool2d(one_hot, 2)
    hand_fractions, unlabelled = fractions.split([3, 2], dim=1)
    hand = _hand_loss(logits, hand_fractions.sum(1), supervised=unlabelled.sum(1) == 0)

    wearer, stranger, unsure, _ = functional.avg_pool2d(fractions, 2).split([2, 1, 1, 1], dim=1)
    side = _binary_loss(logits[:, SIDE], negative=wearer[:, 0], positive=wearer[:, 1])
    owner = _owner_loss(logits, wearer.sum(1), stranger[:, 0], unsure[:, 0])
    palm = _palm_loss(logits, wearer, palms_cells)

    total = hand + SIDE_WEIGHT * side + OWNER_WEIGHT * owner + PALM_WEIGHT * palm
    return total, {"hand": hand, "side": side, "owner": owner, "palm": palm}


def retention_loss(logits: Tensor, start_logits: Tensor, labels: Tensor) -> Tensor:
    """Keep what the starting weights get right, and the hands that they find in pictures of other people.

    Without this, those pictures teach the network to overlook the wearer's hands in rooms that resemble them.
    """
    on_wearer = (labels == LEFT) | (labels == RIGHT)
    wearer, background, bystander = _cell_fractions(on_wearer, labels == BACKGROUND, labels == BYSTANDER)
    hand = logits[:, HAND]
    start_hand = start_logits[:, HAND].clamp(-SURE_LOGIT, SURE_LOGIT)
    found = (wearer == 1) & (start_hand > 0)
    rejected = (background == 1) & (start_hand < 0)
    confidence = _mean_over(found, (start_hand - hand).relu()) + _mean_over(rejected, (hand - start_hand).relu())
    on_bystanders = functional.binary_cross_entropy_with_logits(hand, start_hand.sigmoid(), weight=bystander)
    changes = functional.smooth_l1_loss(logits[:, [SIDE, PALM]], start_logits[:, [SIDE, PALM]], reduction="none")
    palm_and_side = _mean_over(found, changes.sum(1))
    return CONFIDENCE_WEIGHT * confidence + BYSTANDER_WEIGHT * on_bystanders + PALM_AND_SIDE_WEIGHT * palm_and_side


def rehearsal_loss(logits: Tensor, start_logits: Tensor, labels: Tensor) -> Tensor:
    """Hold every logit to the starting weights', in the images and cells that they get right.

    Labels say much less than logits do, so a few corrected frames alone would erase what was known of bare hands.
    """
    left, right = (fraction > 0.5 for fraction in _cell_fractions(labels == LEFT, labels == RIGHT))
    wearer = left | right
    marked = (start_logits[:, HAND] > 0) & (start_logits[:, OWNER:].sum(1) <= 0)
    wrong_side = wearer & ((start_logits[:, SIDE] > 0) != right)
    wrong = (marked != wearer) | wrong_side
    known_images = wrong.sum((1, 2)) <= MAX_WRONG_FRACTION * wearer.sum((1, 2))
    changes = functional.smooth_l1_loss(logits, start_logits, reduction="none").mean(1)
    return REHEARSAL_WEIGHT * (changes * (known_images[:, None, None] & ~wrong)).mean()


def _cell_fractions(*masks: Tensor) -> tuple[Tensor, ...]:
    """How much of each of the grid's cells these masks cover. They are at the input's size."""
    stacked = torch.stack(masks, dim=1).float()
    return functional.avg_pool2d(stacked, stacked.shape[-1] // GRID_SIZE[0]).unbind(1)


def _mean_over(cells: Tensor, values: Tensor) -> Tensor:
    return (cells * values).sum() / (cells.sum() + 1)


def _owner_loss(logits: Tensor, wearer: Tensor, stranger: Tensor, unsure: Tensor) -> Tensor:
    """Whatever the network takes for a hand, away from the wearer's, is someone else's. Each image counts alike."""
    owner_logits = logits[:, OWNER:].sum(1)  # zero for a network without that channel
    window = 2 * WEARER_MARGIN_CELLS + 1
    near_wearer = functional.max_pool2d(wearer + unsure, window, stride=1, padding=WEARER_MARGIN_CELLS) > 0
    others = torch.maximum(stranger, logits[:, HAND].detach().sigmoid() * ~near_wearer)
    weights = torch.stack([wearer, others])
    cross_entropies = functional.softplus(torch.stack([owner_logits, -owner_logits]))
    per_image = (weights * cross_entropies).sum((2, 3)) / (weights.sum((2, 3)) + OWNER_SMOOTHING_CELLS)
    wearer_loss, others_loss = per_image.mean(1)
    return WEARER_COST * wearer_loss + others_loss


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

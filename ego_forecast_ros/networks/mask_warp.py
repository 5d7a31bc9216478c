"""The last stage of `realtime` EgoGAN's decoder: it moves and blends the masks that it is given, and draws no new ones.

Its fields are coarse and its output is a weighted mean of whole masks, so a hand cannot break into fragments.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.networks.shapes import GRID_SIZE, SHIFTED_MASK_CHANNELS
from ego_forecast_ros.support.timing import MASK_HORIZON_STEPS

HALF_SIZE = (GRID_SIZE[0] // 2, GRID_SIZE[1] // 2)  # all but the sharp mask are blended at this size
BLUR_STD_HALF_CELLS = 1.5
DISPLACEMENT_SCALE = 0.1  # from the layer's output to `grid_sample`'s units, in which the image is 2 wide
# The logits that training starts from: the shifted mask, that mask warped, and then blurred, the moving average, a hand
# that enters, and no hand.
INITIAL_LOGITS = (0, 0, 0, 0, -5, -2)
MAX_LOGIT = 30  # keeps their exponentials finite
FIELDS = 2 + len(INITIAL_LOGITS)  # for each horizon and hand: a displacement, and those logits


class MaskWarp(nn.Module):
    identity: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fields = nn.Conv2d(width, SHIFTED_MASK_CHANNELS * FIELDS, kernel_size=1)
        nn.init.zeros_(self.fields.weight)
        self.fields.bias = nn.Parameter(torch.tensor([0.0, 0.0, *INITIAL_LOGITS]).repeat(SHIFTED_MASK_CHANNELS))
        identity = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, *HALF_SIZE[::-1]], align_corners=False)
        self.register_buffer("identity", identity, persistent=False)
        self.to_half_size = _Separable(_doubling_matrix, (HALF_SIZE[0] // 2, HALF_SIZE[1] // 2))
        self.to_full_size = _Separable(_doubling_matrix, HALF_SIZE)
        self.blur = _Separable(_blur_matrix, HALF_SIZE)

    def forward(self, x: Tensor, shifted: Tensor, average: Tensor) -> Tensor:
        """Return probabilities (B, 6, 48, 64).

        `x` is the decoder's features at stride 4, `shifted` the masks shifted by their palms' forecasts (B, 6, 48, 64),
        and `average` the masks' moving average (B, 2, 48, 64).
        """
        fields = self.fields(x).float().contiguous().reshape(-1, FIELDS, *x.shape[2:])
        with torch.autocast(x.device.type, enabled=False):
            displacement, logits = fields.split([2, len(INITIAL_LOGITS)], dim=1)
            odds = logits.clamp(-MAX_LOGIT, MAX_LOGIT).exp()  # ONNX Runtime's softmax is slow along this axis
            weights = odds[:, :-1] / odds.sum(1, keepdim=True)
            fields = self.to_half_size(torch.cat([DISPLACEMENT_SCALE * displacement, weights], 1))
            displacement, of_sharp, of_warped, of_blurred, of_average, entering = fields.split([2, 1, 1, 1, 1, 1], 1)

            sharp = shifted.contiguous().reshape(-1, 1, *GRID_SIZE[::-1])
            grid = self.identity - displacement.permute(0, 2, 3, 1)
            warped = functional.grid_sample(_halve(sharp), grid, padding_mode="border", align_corners=False)
            average = self.blur(_halve(average)).repeat(1, len(MASK_HORIZON_STEPS), 1, 1).reshape(warped.shape)
            soft = of_warped * warped + of_blurred * self.blur(warped) + of_average * average + entering
            return (self.to_full_size(of_sharp) * sharp + self.to_full_size(soft)).reshape(shifted.shape)


class _Separable(nn.Module):
    """A linear filter along both axes. On maps this small, two matrix products are the fastest form of it."""

    rows: Tensor
    columns: Tensor

    def __init__(self, matrix: Callable[[int], Tensor], size: tuple[int, int]) -> None:
        super().__init__()
        self.register_buffer("columns", matrix(size[0]).T.contiguous(), persistent=False)
        self.register_buffer("rows", matrix(size[1]), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return self.rows @ (maps @ self.columns)


def _halve(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(maps, 2)


def _doubling_matrix(size: int) -> Tensor:
    """Linear interpolation (2 * size, size)."""
    return functional.interpolate(torch.eye(size)[None], scale_factor=2.0, mode="linear")[0].T.contiguous()


def _blur_matrix(size: int) -> Tensor:
    cells = np.arange(size)
    weights = np.exp(-(((cells[:, None] - cells) / BLUR_STD_HALF_CELLS) ** 2) / 2)
    weights[weights < np.finfo(np.float32).eps] = 0  # denormal numbers are slow
    return torch.tensor(weights / weights.sum(1, keepdims=True), dtype=torch.float32)

"""One vector for USST's whole window, and a forecast built from the window's own directions."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.geometry.poses import cross_matrices
from ego_forecast_ros.networks.shapes import PAST_STEPS, channel_count
from ego_forecast_ros.support.timing import FUTURE_STEPS

# Frames are averaged in bins that widen with age. Other tracks use three groups of bins.
BIN_EDGES_STEPS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 31, 39, PAST_STEPS)
GROUP_EDGES = (0, 4, 9, 13)
KNOT_STEPS = (1, 3, 6, 10, 15, 21, FUTURE_STEPS)
BLOCKS, DROPOUT = 3, 0.1


class Summary(nn.Module):
    """Weighing past displacements by the angles between them gives a forecast that turns with the motion.

    That part carries over to work that was never trained on.
    """

    bins: Tensor
    groups: Tensor
    knots: Tensor
    differences: Tensor
    crosses: Tensor

    def __init__(self, dimensions: int, width: int) -> None:
        super().__init__()
        self.dimensions = dimensions
        bins = _averages(BIN_EDGES_STEPS, PAST_STEPS).flip(1)
        knots = [np.interp(np.arange(1, FUTURE_STEPS + 1), KNOT_STEPS, row) for row in np.eye(len(KNOT_STEPS))]
        # Products with these take fewer operators than slicing does.
        for name, matrix in (
            ("bins", bins),
            ("groups", _averages(GROUP_EDGES, len(bins))),
            ("knots", np.transpose(knots)),
            ("differences", torch.eye(len(bins)).diff(dim=0)),
            ("crosses", cross_matrices(np.eye(3)).reshape(3, 9) / 3),
        ):
            self.register_buffer(name, torch.as_tensor(matrix, dtype=torch.float32), persistent=False)
        self.count = len(bins) + (len(GROUP_EDGES) - 1) * (3 if dimensions == 3 else 1)
        self.embed = nn.Linear(len(bins) * channel_count(dimensions) + self.count * (self.count + 1), width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU(), nn.Dropout(DROPOUT), nn.Linear(width, width)
            )
            for _ in range(BLOCKS)
        )
        self.norm = nn.LayerNorm(width)
        self.weigh = nn.Linear(width, len(KNOT_STEPS) * self.count)
        nn.init.zeros_(self.weigh.weight)
        nn.init.zeros_(self.weigh.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the summary (B, width), and velocities (B, 30, D)."""
        with torch.autocast(features.device.type, enabled=False):
            binned = self.bins @ ((grown := features.exp()) - grown.reciprocal()) / 2  # undoes the features' arcsinh
            own, others = self._directions(binned)
            vectors = torch.cat([2 * own, others], 1)
            lengths2 = (vectors * vectors).sum(2, keepdim=True)
            units = vectors / (lengths2 + 0.3).sqrt()
            squashed = (binned.abs() + 1).log() * binned.sign()
            inputs = [squashed, units @ units.transpose(1, 2), (lengths2 + 0.01).log() / 2]
        x = self.embed(torch.cat([part.flatten(1) for part in inputs], 1))
        for block in self.blocks:
            x = x + block(x)
        x = self.norm(x)
        weights = self.weigh(x).float().reshape(-1, len(KNOT_STEPS), self.count)
        with torch.autocast(features.device.type, enabled=False):
            return x, self.knots @ (weights @ torch.cat([own, units[:, own.shape[1] :]], 1))

    def _directions(self, binned: Tensor) -> tuple[Tensor, Tensor]:
        """The hand's own displacements; then the way to the other hand, and how it, the head and the gaze moved."""
        offset, _, palm, to_other, other_steps, *rest = binned.split(self.dimensions, 2)
        others = [to_other[:, :1], self.groups @ other_steps]
        if self.dimensions == 3:
            shift, turn = (self.groups @ part for part in rest[-2:])
            others += [shift, turn @ (palm[:, :1] @ self.crosses).reshape(-1, 3, 3)]
        return self.differences @ offset, torch.cat(others, 1)


def _averages(edges: tuple[int, ...], count: int) -> Tensor:
    weights = torch.zeros(len(edges) - 1, count)
    for row, (start, end) in zip(weights, pairwise(edges), strict=True):
        row[start:end] = 1 / (end - start)
    return weights

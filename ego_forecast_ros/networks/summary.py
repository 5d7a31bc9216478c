"""A branch of `realtime` USST: one vector for the whole window, and velocities made of the window's own vectors."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ego_forecast_ros.geometry.poses import cross_matrices
from ego_forecast_ros.networks.shapes import PAST_STEPS, channel_count
from ego_forecast_ros.support.timing import FUTURE_STEPS

# Steps are averaged in bins that widen with age. These are the bins' edges, as ages.
BIN_EDGES_STEPS = (0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 31, 39, PAST_STEPS)
# The other hand's motion and the head's are averaged further, in groups of bins with these edges.
GROUP_EDGES = (0, 4, 9, 13)
# Velocities are forecast at these steps, and interpolated linearly between them.
KNOT_STEPS = (1, 3, 6, 10, 15, 21, FUTURE_STEPS)
BLOCKS = 3
DROPOUT = 0.1

# Empirical scales, which trained weights depend on.
OWN_DISPLACEMENT_GAIN = 2
DIRECTION_SOFTENING = 0.3  # added to a squared length, so that a vector of mere noise has no strong direction
LOG_LENGTH_FLOOR = 0.01  # added to a squared length, so that its log stays finite
POSITION_GAIN = 3  # what `trajectories.features` multiplies positions by


class Summary(nn.Module):
    """Forecast velocities as weighted sums of past displacements, with weights that read the angles between them.

    Such a forecast rotates with the motion, which helps it generalise to work that was never trained on.
    """

    bins: Tensor
    groups: Tensor
    knots: Tensor
    differences: Tensor
    crosses: Tensor

    def __init__(self, dimensions: int, width: int) -> None:
        super().__init__()
        self.dimensions = dimensions
        bin_count = len(BIN_EDGES_STEPS) - 1
        group_count = len(GROUP_EDGES) - 1
        # These operations are matrix products, because slicing would export as many more operators.
        matrices = {
            "bins": _averaging_matrix(BIN_EDGES_STEPS, PAST_STEPS).flip(1),  # a window has its oldest step first
            "groups": _averaging_matrix(GROUP_EDGES, bin_count),
            "knots": _interpolation_matrix(),
            "differences": torch.eye(bin_count).diff(dim=0),
            "crosses": cross_matrices(np.eye(3)).reshape(3, 9) / POSITION_GAIN,
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, torch.as_tensor(matrix, dtype=torch.float32), persistent=False)

        # As in `_vectors`: the displacements between bins, the offset to the other hand, and the grouped tracks.
        grouped_tracks = 3 if dimensions == 3 else 1
        self.vector_count = (bin_count - 1) + 1 + group_count * grouped_tracks
        input_width = bin_count * channel_count(dimensions) + self.vector_count**2 + self.vector_count
        self.embed = nn.Linear(input_width, width)
        self.blocks = nn.ModuleList(_residual_branch(width) for _ in range(BLOCKS))
        self.norm = nn.LayerNorm(width)
        self.weigh = nn.Linear(width, len(KNOT_STEPS) * self.vector_count)
        nn.init.zeros_(self.weigh.weight)
        nn.init.zeros_(self.weigh.bias)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the summary (B, width), and velocities (B, 30, D). The geometry is always in float32."""
        with torch.autocast(features.device.type, enabled=False):
            # Undo the features' arcsinh, then average over each bin.
            exponentials = features.exp()
            binned = self.bins @ (exponentials - exponentials.reciprocal()) / 2
            own, others = self._vectors(binned)
            vectors = torch.cat([OWN_DISPLACEMENT_GAIN * own, others], dim=1)
            squared_lengths = (vectors * vectors).sum(2, keepdim=True)
            directions = vectors / (squared_lengths + DIRECTION_SOFTENING).sqrt()
            compressed = (binned.abs() + 1).log() * binned.sign()
            cosines = directions @ directions.transpose(1, 2)
            log_lengths = (squared_lengths + LOG_LENGTH_FLOOR).log() / 2

        x = self.embed(torch.cat([part.flatten(1) for part in (compressed, cosines, log_lengths)], dim=1))
        for block in self.blocks:
            x = x + block(x)
        summary = self.norm(x)
        weights = self.weigh(summary).float().reshape(-1, len(KNOT_STEPS), self.vector_count)

        with torch.autocast(features.device.type, enabled=False):
            basis = torch.cat([own, directions[:, own.shape[1] :]], dim=1)
            return summary, self.knots @ (weights @ basis)

    def _vectors(self, binned: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hand's own displacements, and the other vectors.

        Those are the offset to the other hand and that hand's velocities. In 3D they also include the head's
        velocities, and the velocities of the point on the line of sight where the palm is.
        """
        offset, _, palm, to_other, other_velocity, *rest = binned.split(self.dimensions, dim=2)
        others = [to_other[:, :1], self.groups @ other_velocity]
        if self.dimensions == 3:
            head_velocity = self.groups @ rest[-2]
            head_angular_velocity = self.groups @ rest[-1]
            cross_with_palm = (palm[:, :1] @ self.crosses).reshape(-1, 3, 3)
            others += [head_velocity, head_angular_velocity @ cross_with_palm]
        return self.differences @ offset, torch.cat(others, dim=1)


def _residual_branch(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, width),
        nn.SiLU(),
        nn.Dropout(DROPOUT),
        nn.Linear(width, width),
    )


def _averaging_matrix(edges: tuple[int, ...], count: int) -> Tensor:
    """Each row averages those of `count` items that lie between two neighbouring edges."""
    weights = torch.zeros(len(edges) - 1, count)
    for row, (start, end) in zip(weights, pairwise(edges), strict=True):
        row[start:end] = 1 / (end - start)
    return weights


def _interpolation_matrix() -> np.ndarray:
    """The matrix (30, knots) that takes values at the knots to values at every future step."""
    steps = np.arange(1, FUTURE_STEPS + 1)
    return np.transpose([np.interp(steps, KNOT_STEPS, one_hot) for one_hot in np.eye(len(KNOT_STEPS))])

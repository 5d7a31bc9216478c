"""USST (Bao et al., ICCV 2023), `realtime` preset: a transformer over the past and an attentive state transition."""

import torch
from torch import Tensor, nn

from ego_forecast_ros.networks.shapes import PAST_STEPS, channel_count
from ego_forecast_ros.networks.summary import Summary
from ego_forecast_ros.networks.transformer import Attention, EncoderBlock, relu_mlp
from ego_forecast_ros.support.timing import FUTURE_STEPS


class Transition(nn.Module):
    """Roll a latent state forward. Each step attends to the states so far, then to the observed past."""

    def __init__(self, width: int, heads: int, steps: int) -> None:
        super().__init__()
        self.attn_w, self.attn_h = Attention(width, heads), Attention(width, heads)
        self.norm = nn.LayerNorm(width)
        self.phi = relu_mlp(3 * width, 2 * width, width)
        self.position = nn.Parameter(0.1 * torch.randn(steps, width))

    def forward(self, memory: Tensor) -> Tensor:
        observed = self.attn_h.remember(memory)
        states = [memory[:, -1:]]
        for position in self.position:
            state = states[-1] + position
            history = self.attn_w.query(state, *self.attn_w.remember(torch.cat(states, 1)))
            evidence = self.attn_h.query(state + history, *observed)
            states.append(self.norm(state + self.phi(torch.cat([state, history, evidence], 2))))
        return torch.cat(states[1:], 1)


class Usst(nn.Module):
    """Forecast one palm per sample, in the units of `trajectories.features`.

    A token holds several frames and a transition emits several, which keeps the graph short.
    """

    calibration: Tensor
    below_diagonal: Tensor
    identity: Tensor

    def __init__(
        self, dimensions: int, width: int, heads: int, layers: int, tokens: int, transitions: int, summary: int = 0
    ) -> None:
        """`summary` is the width of a `Summary` beside the transformer, or 0 for none."""
        super().__init__()
        self.dimensions, self.tokens = dimensions, tokens
        self.token_size = PAST_STEPS // tokens * channel_count(dimensions)
        self.embed = relu_mlp(self.token_size, 2 * width, width)
        self.position = nn.Parameter(0.1 * torch.randn(tokens, width))
        blocks = [
            EncoderBlock(width, Attention(width, heads), relu_mlp(width, 2 * width, width)) for _ in range(layers)
        ]
        self.encoder = nn.Sequential(*blocks, nn.LayerNorm(width))
        self.transition = Transition(width, heads, transitions)
        self.summary = Summary(dimensions, summary) if summary else None
        hidden = summary or 2 * width
        self.newest = nn.Linear(summary or self.token_size, hidden)
        self.emission = nn.Linear(width, hidden)
        emitted = FUTURE_STEPS // transitions * dimensions
        self.predict = nn.Linear(hidden, emitted)
        self.predict_velocity = nn.Linear(hidden, emitted)
        self.predict_uncertainty = nn.Linear(hidden, emitted * dimensions)
        self.register_buffer("calibration", torch.ones(FUTURE_STEPS, 1, 1))
        self.register_buffer("identity", torch.eye(dimensions), persistent=False)
        self.register_buffer("below_diagonal", torch.ones(dimensions, dimensions).tril(-1), persistent=False)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(2, PAST_STEPS, channel_count(self.dimensions)),)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return offsets (B, 30, D), their covariances' Cholesky factors (B, 30, D, D), velocities per step, and a
        description (B, N) that is alike for windows that are alike.
        """
        tokens = features.reshape(-1, self.tokens, self.token_size)
        states = self.transition(self.encoder(self.embed(tokens) + self.position))
        description, carried = self.summary(features) if self.summary else (tokens[:, -1], 0)
        emitted = torch.relu(self.emission(states) + self.newest(description)[:, None])
        shape = (-1, FUTURE_STEPS, self.dimensions)
        velocities = 0.25 * (self.predict_velocity(emitted).float().reshape(shape) + carried)
        offsets = velocities.cumsum(1) + 0.25 * self.predict(emitted).float().reshape(shape)
        raw = self.predict_uncertainty(emitted).float().reshape(*shape, self.dimensions)
        spread = (raw * self.identity).sum(2, keepdim=True).clamp(-7, 7).exp()
        factors = (raw * self.below_diagonal + self.identity) * spread * self.calibration
        return offsets, factors, velocities, description.float()

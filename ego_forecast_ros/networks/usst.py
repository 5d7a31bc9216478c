"""USST (Bao et al., ICCV 2023), `realtime` preset: a transformer over the past and an attentive state transition."""

import torch
from torch import Tensor, nn

from ego_forecast_ros.timing import FUTURE_STEPS
from ego_forecast_ros.trajectories.features import PAST_STEPS, channel_count


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Attention(nn.Module):
    """Multi-head attention whose keys and values are projected once and can be queried many times."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.proj_q, self.proj_k, self.proj_v = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.proj = nn.Linear(width, width)

    def _split(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(-1, int(tokens.shape[1]), self.heads, self.head_width).transpose(1, 2)

    def remember(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        return self._split(self.proj_k(tokens)), self._split(self.proj_v(tokens))

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        scores = self._split(self.proj_q(queries)) @ keys.transpose(2, 3) * self.head_width**-0.5
        mixed = (scores.softmax(-1) @ values).transpose(1, 2)
        return self.proj(mixed.reshape(-1, int(queries.shape[1]), self.heads * self.head_width))


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn, self.mlp = Attention(width, heads), mlp(width, 2 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        normed = self.norm1(tokens)
        tokens = tokens + self.attn(normed, *self.attn.remember(normed))
        return tokens + self.mlp(self.norm2(tokens))


class Transition(nn.Module):
    """Roll a latent state forward. Each step attends to the states so far, then to the observed past."""

    def __init__(self, width: int, heads: int, steps: int) -> None:
        super().__init__()
        self.attn_w, self.attn_h = Attention(width, heads), Attention(width, heads)
        self.norm = nn.LayerNorm(width)
        self.phi = mlp(3 * width, 2 * width, width)
        self.position = nn.Parameter(0.1 * torch.randn(steps, width))

    def forward(self, memory: Tensor) -> Tensor:
        observed = self.attn_h.remember(memory)
        states = [memory[:, -1:]]
        for position in self.position:
            state = states[-1] + position
            history = self.attn_w(state, *self.attn_w.remember(torch.cat(states, 1)))
            evidence = self.attn_h(state + history, *observed)
            states.append(self.norm(state + self.phi(torch.cat([state, history, evidence], 2))))
        return torch.cat(states[1:], 1)


class Usst(nn.Module):
    """Forecast one palm per sample, in the units of `trajectories.features`.

    A token holds several frames and a transition emits several, which keeps the graph short.
    """

    calibration: Tensor
    below_diagonal: Tensor
    identity: Tensor

    def __init__(self, dimensions: int, width: int, heads: int, layers: int, tokens: int, transitions: int) -> None:
        super().__init__()
        self.dimensions, self.tokens = dimensions, tokens
        self.token_size = PAST_STEPS // tokens * channel_count(dimensions)
        self.embed = mlp(self.token_size, 2 * width, width)
        self.position = nn.Parameter(0.1 * torch.randn(tokens, width))
        self.encoder = nn.Sequential(*(EncoderBlock(width, heads) for _ in range(layers)), nn.LayerNorm(width))
        self.transition = Transition(width, heads, transitions)
        self.newest = nn.Linear(self.token_size, 2 * width)
        self.emission = nn.Linear(width, 2 * width)
        emitted = FUTURE_STEPS // transitions * dimensions
        self.predict = nn.Linear(2 * width, emitted)
        self.predict_velocity = nn.Linear(2 * width, emitted)
        self.predict_uncertainty = nn.Linear(2 * width, emitted * dimensions)
        self.register_buffer("calibration", torch.ones(FUTURE_STEPS, 1, 1))
        self.register_buffer("identity", torch.eye(dimensions), persistent=False)
        self.register_buffer("below_diagonal", torch.ones(dimensions, dimensions).tril(-1), persistent=False)

    def example_inputs(self) -> tuple[Tensor, ...]:
        return (torch.zeros(2, PAST_STEPS, channel_count(self.dimensions)),)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return offsets (B, 30, D), their covariances' Cholesky factors (B, 30, D, D), and velocities per step."""
        tokens = features.reshape(-1, self.tokens, self.token_size)
        states = self.transition(self.encoder(self.embed(tokens) + self.position))
        emitted = torch.relu(self.emission(states) + self.newest(tokens[:, -1:]))
        shape = (-1, FUTURE_STEPS, self.dimensions)
        velocities = 0.25 * self.predict_velocity(emitted).reshape(shape)
        offsets = velocities.cumsum(1) + 0.25 * self.predict(emitted).reshape(shape)
        raw = self.predict_uncertainty(emitted).reshape(*shape, self.dimensions)
        spread = (raw * self.identity).sum(2, keepdim=True).clamp(-7, 7).exp()
        return offsets, (raw * self.below_diagonal + self.identity) * spread * self.calibration, velocities

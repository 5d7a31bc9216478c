"""The layers that both USST presets and the ViT trunk are built from. Names follow the authors' checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def relu_mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def linear(weight: Tensor, bias: Tensor | None = None) -> nn.Linear:
    """A frozen layer with these values."""
    layer = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    layer.weight = nn.Parameter(weight, requires_grad=False)
    if bias is not None:
        layer.bias = nn.Parameter(bias, requires_grad=False)
    return layer


class GeluMlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(inputs, hidden, bias), nn.Linear(hidden, outputs, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(x)))


class Attention(nn.Module):
    """Multi-head attention whose keys and values are projected once and can be queried many times."""

    def __init__(self, width: int, heads: int, dropout: float = 0) -> None:
        super().__init__()
        self.heads, self.head_width, self.dropout = heads, width // heads, dropout
        self.proj_q, self.proj_k, self.proj_v = (nn.Linear(width, width, bias=False) for _ in range(3))
        self.proj = nn.Linear(width, width)

    def _split(self, tokens: Tensor) -> Tensor:
        return tokens.reshape(-1, int(tokens.shape[1]), self.heads, self.head_width).transpose(1, 2)

    def remember(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Laid out by head here, or each query would copy them."""
        return self._split(self.proj_k(tokens)).contiguous(), self._split(self.proj_v(tokens)).contiguous()

    def query(self, queries: Tensor, keys: Tensor, values: Tensor, hidden: Tensor | None = None) -> Tensor:
        """`hidden` (B, keys) marks the keys to leave out."""
        scores = self._split(self.proj_q(queries)) @ keys.transpose(2, 3) * self.head_width**-0.5
        if hidden is not None:
            scores = scores.masked_fill(hidden[:, None, None], -1e9)
        mixed = functional.dropout(scores.softmax(-1), self.dropout, self.training) @ values
        return self.proj(mixed.transpose(1, 2).reshape(-1, int(queries.shape[1]), self.heads * self.head_width))

    def forward(self, tokens: Tensor, count: int | None = None, hidden: Tensor | None = None) -> Tensor:
        """Self-attention. With `count`, only that many tokens serve as keys."""
        return self.query(tokens, *self.remember(tokens if count is None else tokens[:, :count]), hidden)


class FoldedAttention(Attention):
    """The same outputs in half the kernels, for inference on a few narrow tokens.

    The query's projection is multiplied into each head's keys, and the output's into its values.
    """

    def __init__(self, attention: Attention) -> None:
        nn.Module.__init__(self)
        self.heads = attention.heads
        layers = attention.proj_q.weight, attention.proj_k.weight, attention.proj_v.weight, attention.proj.weight.T
        query, key, value, output = (weight.unflatten(0, (self.heads, -1)) for weight in layers)
        self.proj_k = linear((query.mT @ key).flatten(0, 1) * attention.head_width**-0.5)
        # Each head's shares sum to one, so each can carry its part of the bias.
        self.proj_v = linear((output.mT @ value).flatten(0, 1), attention.proj.bias.repeat(self.heads) / self.heads)

    def _split(self, tokens: Tensor) -> Tensor:
        """A row for each token and head."""
        return tokens.reshape(-1, int(tokens.shape[1]) * self.heads, self.proj_k.in_features)

    def query(self, queries: Tensor, keys: Tensor, values: Tensor, hidden: Tensor | None = None) -> Tensor:
        count, rows = int(queries.shape[1]), int(keys.shape[1])
        scores = (queries @ keys.transpose(1, 2)).reshape(-1, count, rows // self.heads, self.heads)
        if hidden is not None:
            scores = scores.masked_fill(hidden[:, None, :, None], -1e9)
        return scores.softmax(2).reshape(-1, count, rows) @ values


class EncoderBlock(nn.Module):
    """A pre-norm transformer block, with stochastic depth on both branches."""

    def __init__(self, width: int, attn: nn.Module, mlp: nn.Module, drop_path: float = 0, eps: float = 1e-5) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn, self.mlp, self.drop_path = attn, mlp, drop_path

    def forward(self, tokens: Tensor, *keys: int | Tensor | None) -> Tensor:
        tokens = tokens + self._drop(self.attn(self.norm1(tokens), *keys))
        return tokens + self._drop(self.mlp(self.norm2(tokens)))

    def _drop(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return branch
        return branch * functional.dropout(torch.ones_like(branch[:, :1, :1]), self.drop_path)

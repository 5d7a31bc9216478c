"""The layers that both USST presets and the ViT trunk are built from. Names follow the authors' checkpoints."""

import torch
from torch import Tensor, nn
from torch.nn import functional

MASKED_SCORE = -1e9  # the softmax gives a key with this score no weight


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
        self.fc1 = nn.Linear(inputs, hidden, bias)
        self.fc2 = nn.Linear(hidden, outputs, bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(functional.gelu(self.fc1(x)))


class Attention(nn.Module):
    """Multi-head attention whose keys and values are projected once and can be queried many times."""

    def __init__(self, width: int, heads: int, dropout: float = 0) -> None:
        super().__init__()
        self.heads = heads
        self.head_width = width // heads
        self.dropout = dropout
        self.proj_q = nn.Linear(width, width, bias=False)
        self.proj_k = nn.Linear(width, width, bias=False)
        self.proj_v = nn.Linear(width, width, bias=False)
        self.proj = nn.Linear(width, width)

    def _split_heads(self, tokens: Tensor) -> Tensor:
        """Map (B, N, width) to (B, heads, N, head width)."""
        return tokens.reshape(-1, int(tokens.shape[1]), self.heads, self.head_width).transpose(1, 2)

    def keys_and_values(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """They are made contiguous here, or each query would copy them."""
        keys = self._split_heads(self.proj_k(tokens)).contiguous()
        values = self._split_heads(self.proj_v(tokens)).contiguous()
        return keys, values

    def query(self, queries: Tensor, keys: Tensor, values: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """`padding_mask` (B, keys) is true for the keys to leave out."""
        scores = self._split_heads(self.proj_q(queries)) @ keys.transpose(2, 3) * self.head_width**-0.5
        if padding_mask is not None:
            scores = scores.masked_fill(padding_mask[:, None, None], MASKED_SCORE)
        weights = functional.dropout(scores.softmax(-1), self.dropout, self.training)
        attended = (weights @ values).transpose(1, 2)
        return self.proj(attended.reshape(-1, int(queries.shape[1]), self.heads * self.head_width))

    def forward(self, tokens: Tensor, key_count: int | None = None, padding_mask: Tensor | None = None) -> Tensor:
        """Self-attention. With `key_count`, only that many leading tokens serve as keys."""
        keys, values = self.keys_and_values(tokens if key_count is None else tokens[:, :key_count])
        return self.query(tokens, keys, values, padding_mask)


class FoldedAttention(Attention):
    """The same outputs in half the kernels, for inference on a few narrow tokens.

    The query projection is multiplied into each head's key projection, and the output projection into its value
    projection.
    """

    def __init__(self, attention: Attention) -> None:
        nn.Module.__init__(self)
        self.heads = attention.heads
        by_head = (self.heads, -1)
        query = attention.proj_q.weight.unflatten(0, by_head)
        key = attention.proj_k.weight.unflatten(0, by_head)
        value = attention.proj_v.weight.unflatten(0, by_head)
        output = attention.proj.weight.T.unflatten(0, by_head)
        self.proj_k = linear((query.mT @ key).flatten(0, 1) * attention.head_width**-0.5)
        # Each head's attention weights sum to one, so each head's values can carry an equal part of the output bias.
        bias = attention.proj.bias.repeat(self.heads) / self.heads
        self.proj_v = linear((output.mT @ value).flatten(0, 1), bias)

    def _split_heads(self, tokens: Tensor) -> Tensor:
        """Map (B, N, heads * width) to (B, N * heads, width)."""
        return tokens.reshape(-1, int(tokens.shape[1]) * self.heads, self.proj_k.in_features)

    def query(self, queries: Tensor, keys: Tensor, values: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        query_count = int(queries.shape[1])
        key_rows = int(keys.shape[1])
        scores = (queries @ keys.transpose(1, 2)).reshape(-1, query_count, key_rows // self.heads, self.heads)
        if padding_mask is not None:
            scores = scores.masked_fill(padding_mask[:, None, :, None], MASKED_SCORE)
        return scores.softmax(2).reshape(-1, query_count, key_rows) @ values


class EncoderBlock(nn.Module):
    """A pre-norm transformer block, with stochastic depth on both branches."""

    def __init__(self, width: int, attn: nn.Module, mlp: nn.Module, drop_path: float = 0, eps: float = 1e-5) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps)
        self.norm2 = nn.LayerNorm(width, eps)
        self.attn = attn
        self.mlp = mlp
        self.drop_path = drop_path

    def forward(self, tokens: Tensor, *attention_arguments: int | Tensor | None) -> Tensor:
        tokens = tokens + self._drop(self.attn(self.norm1(tokens), *attention_arguments))
        return tokens + self._drop(self.mlp(self.norm2(tokens)))

    def _drop(self, branch: Tensor) -> Tensor:
        """Zero the whole branch for some samples."""
        if not (self.training and self.drop_path):
            return branch
        kept = functional.dropout(torch.ones_like(branch[:, :1, :1]), self.drop_path)
        return branch * kept

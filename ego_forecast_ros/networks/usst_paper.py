"""USST (Bao et al., ICCV 2023), `paper` preset. Its state dict is the authors'."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.networks.prompted import EMBEDDING, PromptedResNet, PromptedVit
from ego_forecast_ros.networks.transformer import Attention, EncoderBlock, GeluMlp, relu_mlp
from ego_forecast_ros.networks.usst_paper_inputs import Targets

HEADS, BLOCKS, DROPOUT, DROP_PATH_PER_BLOCK = 8, 6, 0.1, 0.02
TRUNKS: dict[str, type[nn.Module]] = {"resnet18": PromptedResNet, "vit": PromptedVit}
STATE, MEMORY, LATENT, HIDDEN = 64, 128, 16, 128


class TimeEmbedding(nn.Module):
    pe: Tensor

    def __init__(self, steps: int, width: int) -> None:
        super().__init__()
        angles = torch.arange(steps)[:, None] / 10000 ** (torch.arange(0, width, 2) / width)
        self.register_buffer("pe", torch.stack([angles.sin(), angles.cos()], 2).reshape(1, steps, width))

    def forward(self, tokens: Tensor, start: int = 0) -> Tensor:
        return tokens + self.pe[:, start : start + tokens.shape[1]]


class TemporalEncoder(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.time_embed = TimeEmbedding(steps, EMBEDDING)
        self.encoder_blocks = nn.ModuleList()
        for n in range(BLOCKS):
            attn, mlp = Attention(EMBEDDING, HEADS, DROPOUT), GeluMlp(EMBEDDING, 4 * EMBEDDING, EMBEDDING)
            self.encoder_blocks.append(EncoderBlock(EMBEDDING, attn, mlp, DROP_PATH_PER_BLOCK * n))
        self.norm = nn.LayerNorm(EMBEDDING)

    def forward(self, tokens: Tensor, observed: int, hidden: Tensor | None) -> Tensor:
        tokens = self.time_embed(tokens)
        for block in self.encoder_blocks:
            tokens = block(tokens, observed, hidden)
        return self.norm(tokens)


class PaperTransition(nn.Module):
    def __init__(self, steps: int) -> None:
        super().__init__()
        self.phi_x, self.time_embed_h = relu_mlp(2 * EMBEDDING, HIDDEN, MEMORY), TimeEmbedding(steps, MEMORY)
        self.layer_norm_h = nn.LayerNorm(MEMORY)
        self.attn_w, self.layer_norm_wb = Attention(STATE, HEADS, DROPOUT), nn.LayerNorm(2 * STATE)
        self.attn_h, self.layer_norm_wh = Attention(MEMORY, HEADS, DROPOUT), nn.LayerNorm(2 * MEMORY)
        self.prior_mlp, self.prior_mean = relu_mlp(2 * MEMORY, HIDDEN, HIDDEN), nn.Sequential(nn.Linear(HIDDEN, LATENT))
        self.phi_z, self.time_embed_w = relu_mlp(2 * MEMORY + LATENT, HIDDEN, STATE), TimeEmbedding(steps, STATE)
        self.layer_norm_w = nn.LayerNorm(STATE)
        self.phi_w = relu_mlp(STATE + EMBEDDING, EMBEDDING, EMBEDDING)

    def forward(self, visual: Tensor, track: Tensor, hidden: Tensor | None) -> Tensor:
        """Return one emission per row of `track`. Only observed steps, of states and memory alike, become keys."""
        observed = int(visual.shape[1])
        memory = self.layer_norm_h(self.time_embed_h(self.phi_x(torch.cat([visual, track[:, :observed]], 2))))
        evidence = self.attn_h.remember(memory)
        states, history = [track.new_zeros(len(track), 1, STATE)], []
        for step in range(track.shape[1]):
            if step < observed:
                history.append(self.attn_w.remember(states[-1]))
                keys, values = (torch.cat(part, -2) for part in zip(*history, strict=True))
            recalled = self.attn_w.query(states[-1], keys, values, None if hidden is None else hidden[:, : step + 1])
            belief = self.layer_norm_wb(torch.cat([states[-1], recalled], 2))
            belief = self.layer_norm_wh(torch.cat([belief, self.attn_h.query(belief, *evidence, hidden)], 2))
            latent = self.prior_mean(self.prior_mlp(belief))
            states.append(self.layer_norm_w(self.time_embed_w(self.phi_z(torch.cat([belief, latent], 2)), step)))
        return self.phi_w(torch.cat([torch.cat(states[1:], 1), functional.pad(track, (0, 0, 1, -1))], 2))


class PaperUsst(nn.Module):
    """Forecast one point per sample, in the units of `Targets`. A frame's embedding can be cached."""

    def __init__(self, backbone: str, steps: int, target: str, normalisation: str) -> None:
        super().__init__()
        dimensions = Targets(target, normalisation).dimensions
        self.isolated = False  # whether the uncertainty head is kept from training the layers below it
        self.global_feature = TRUNKS[backbone]()
        self.location_feature = GeluMlp(dimensions, HIDDEN, EMBEDDING)
        self.transition = PaperTransition(steps)
        self.encoder_vis, self.encoder_traj = TemporalEncoder(steps), TemporalEncoder(steps)
        self.predict = GeluMlp(EMBEDDING, HIDDEN, dimensions)
        self.predict_uncertainty = GeluMlp(EMBEDDING, HIDDEN, dimensions - 1, bias=False)
        for weight in self.predict_uncertainty.parameters():
            nn.init.normal_(weight, std=1e-4)
        layers = OrderedDict(fc1=nn.Linear(EMBEDDING, HIDDEN), bn1=nn.LayerNorm(HIDDEN), gelu=nn.GELU())
        layers.update(fc2=nn.Linear(HIDDEN, dimensions), bn2=nn.LayerNorm(dimensions))
        self.predict_velo = nn.Sequential(layers)

    def embed(self, images: Tensor) -> Tensor:
        """Map normalised images (..., 3, 64, 64) to (..., 256)."""
        return self.global_feature(images.flatten(0, -4)).unflatten(0, images.shape[:-3])

    def forward(self, embeddings: Tensor, points: Tensor, observed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return positions, log-variances and velocities for each row of `points` (B, N, D).

        Only the first `observed` (B,) rows of a sample are read; `embeddings` need no others, and may be shared.
        """
        count = int(observed.max())
        emitted = self.emit(
            embeddings[:, :count], points, torch.arange(count, device=points.device) >= observed[:, None]
        )
        log_variances = functional.softplus(self.predict_uncertainty(emitted.detach() if self.isolated else emitted))
        return self.positions(emitted), log_variances, self.predict_velo(emitted.detach()).tanh()

    def emit(self, embeddings: Tensor, points: Tensor, hidden: Tensor | None) -> Tensor:
        """Each row of `embeddings` is an observed step, unless `hidden` (B, rows) marks it for a sample."""
        count = int(embeddings.shape[1])
        past = points[:, :count] if hidden is None else points[:, :count].masked_fill(hidden[..., None], 0)
        past = functional.pad(past, (0, 0, 0, int(points.shape[1]) - count))
        track = self.encoder_traj(self.location_feature(past), count, hidden)
        visual = self.encoder_vis(embeddings, count, None if hidden is None else hidden[: len(embeddings)])
        return self.transition(visual.expand(len(track), -1, -1), track, hidden)

    def positions(self, emitted: Tensor) -> Tensor:
        return self.predict(emitted).tanh()

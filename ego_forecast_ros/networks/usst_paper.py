"""USST (Bao et al., ICCV 2023), `paper` preset. Its layers have the names and sizes of the authors' checkpoints."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.networks.prompted import EMBEDDING_WIDTH, PromptedResNet, PromptedVit
from ego_forecast_ros.networks.transformer import Attention, EncoderBlock, GeluMlp, relu_mlp
from ego_forecast_ros.networks.usst_paper_inputs import Targets

TRUNKS: dict[str, type[nn.Module]] = {"resnet18": PromptedResNet, "vit": PromptedVit}
HEADS = 8
BLOCKS = 6
DROPOUT = 0.1
DROP_PATH_PER_BLOCK = 0.02
STATE_WIDTH = 64  # the paper's w
MEMORY_WIDTH = 128  # the paper's h
LATENT_WIDTH = 16  # the paper's z
HIDDEN_WIDTH = 128  # inside the MLPs
SINUSOID_BASE = 10000  # the transformer's usual position encoding
UNCERTAINTY_INITIAL_STD = 1e-4


class TimeEmbedding(nn.Module):
    """Add a sinusoidal position encoding."""

    pe: Tensor

    def __init__(self, steps: int, width: int) -> None:
        super().__init__()
        angles = torch.arange(steps)[:, None] / SINUSOID_BASE ** (torch.arange(0, width, 2) / width)
        interleaved = torch.stack([angles.sin(), angles.cos()], dim=2)
        self.register_buffer("pe", interleaved.reshape(1, steps, width))

    def forward(self, tokens: Tensor, start: int = 0) -> Tensor:
        return tokens + self.pe[:, start : start + tokens.shape[1]]


class TemporalEncoder(nn.Module):
    """A transformer in which every step attends to the observed steps only."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.time_embed = TimeEmbedding(steps, EMBEDDING_WIDTH)
        self.encoder_blocks = nn.ModuleList()
        for index in range(BLOCKS):
            attention = Attention(EMBEDDING_WIDTH, HEADS, DROPOUT)
            mlp = GeluMlp(EMBEDDING_WIDTH, 4 * EMBEDDING_WIDTH, EMBEDDING_WIDTH)
            self.encoder_blocks.append(EncoderBlock(EMBEDDING_WIDTH, attention, mlp, DROP_PATH_PER_BLOCK * index))
        self.norm = nn.LayerNorm(EMBEDDING_WIDTH)

    def forward(self, tokens: Tensor, observed: int, padding_mask: Tensor | None) -> Tensor:
        tokens = self.time_embed(tokens)
        for block in self.encoder_blocks:
            tokens = block(tokens, observed, padding_mask)
        return self.norm(tokens)


class PaperTransition(nn.Module):
    """The state-space model: each step attends to the earlier states, then to the memory of the observations."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        # From the observations to the memory.
        self.phi_x = relu_mlp(2 * EMBEDDING_WIDTH, HIDDEN_WIDTH, MEMORY_WIDTH)
        self.time_embed_h = TimeEmbedding(steps, MEMORY_WIDTH)
        self.layer_norm_h = nn.LayerNorm(MEMORY_WIDTH)
        # Attention over the earlier states.
        self.attn_w = Attention(STATE_WIDTH, HEADS, DROPOUT)
        self.layer_norm_wb = nn.LayerNorm(2 * STATE_WIDTH)
        # Attention over the memory.
        self.attn_h = Attention(MEMORY_WIDTH, HEADS, DROPOUT)
        self.layer_norm_wh = nn.LayerNorm(2 * MEMORY_WIDTH)
        # The latent variable, taken at its prior's mean.
        self.prior_mlp = relu_mlp(2 * MEMORY_WIDTH, HIDDEN_WIDTH, HIDDEN_WIDTH)
        self.prior_mean = nn.Sequential(nn.Linear(HIDDEN_WIDTH, LATENT_WIDTH))
        # The next state.
        self.phi_z = relu_mlp(2 * MEMORY_WIDTH + LATENT_WIDTH, HIDDEN_WIDTH, STATE_WIDTH)
        self.time_embed_w = TimeEmbedding(steps, STATE_WIDTH)
        self.layer_norm_w = nn.LayerNorm(STATE_WIDTH)
        # The emission.
        self.phi_w = relu_mlp(STATE_WIDTH + EMBEDDING_WIDTH, EMBEDDING_WIDTH, EMBEDDING_WIDTH)

    def forward(self, visual: Tensor, track: Tensor, padding_mask: Tensor | None) -> Tensor:
        """Return one emission per row of `track`. In both attentions, only the observed steps serve as keys."""
        observed = int(visual.shape[1])
        observations = torch.cat([visual, track[:, :observed]], dim=2)
        memory = self.layer_norm_h(self.time_embed_h(self.phi_x(observations)))
        memory_keys, memory_values = self.attn_h.keys_and_values(memory)

        state = track.new_zeros(len(track), 1, STATE_WIDTH)
        states = []
        keys_by_step = []
        values_by_step = []
        for step in range(track.shape[1]):
            if step < observed:
                key, value = self.attn_w.keys_and_values(state)
                keys_by_step.append(key)
                values_by_step.append(value)
                state_keys = torch.cat(keys_by_step, dim=-2)
                state_values = torch.cat(values_by_step, dim=-2)
            state_mask = None if padding_mask is None else padding_mask[:, : step + 1]
            history = self.attn_w.query(state, state_keys, state_values, state_mask)
            belief = self.layer_norm_wb(torch.cat([state, history], dim=2))
            evidence = self.attn_h.query(belief, memory_keys, memory_values, padding_mask)
            belief = self.layer_norm_wh(torch.cat([belief, evidence], dim=2))
            latent = self.prior_mean(self.prior_mlp(belief))
            state = self.phi_z(torch.cat([belief, latent], dim=2))
            state = self.layer_norm_w(self.time_embed_w(state, step))
            states.append(state)

        previous_track = functional.pad(track, (0, 0, 1, -1))  # delayed by one step
        return self.phi_w(torch.cat([torch.cat(states, dim=1), previous_track], dim=2))


class PaperUsst(nn.Module):
    """Forecast one point per sample, in the units of `Targets`. A frame's embedding can be cached."""

    def __init__(self, backbone: str, steps: int, target: str, normalisation: str) -> None:
        super().__init__()
        dimensions = Targets(target, normalisation).dimensions
        self.detach_uncertainty = False  # if set, the uncertainty head's gradient stays out of the shared layers
        self.global_feature = TRUNKS[backbone]()
        self.location_feature = GeluMlp(dimensions, HIDDEN_WIDTH, EMBEDDING_WIDTH)
        self.transition = PaperTransition(steps)
        self.encoder_vis = TemporalEncoder(steps)
        self.encoder_traj = TemporalEncoder(steps)
        self.predict = GeluMlp(EMBEDDING_WIDTH, HIDDEN_WIDTH, dimensions)
        # x and y share one log-variance, and depth has its own.
        self.predict_uncertainty = GeluMlp(EMBEDDING_WIDTH, HIDDEN_WIDTH, dimensions - 1, bias=False)
        for weight in self.predict_uncertainty.parameters():
            nn.init.normal_(weight, std=UNCERTAINTY_INITIAL_STD)
        self.predict_velo = nn.Sequential(
            OrderedDict(
                fc1=nn.Linear(EMBEDDING_WIDTH, HIDDEN_WIDTH),
                bn1=nn.LayerNorm(HIDDEN_WIDTH),
                gelu=nn.GELU(),
                fc2=nn.Linear(HIDDEN_WIDTH, dimensions),
                bn2=nn.LayerNorm(dimensions),
            )
        )

    def embed(self, images: Tensor) -> Tensor:
        """Map normalised images (..., 3, 64, 64) to (..., 256)."""
        embeddings = self.global_feature(images.flatten(0, -4))
        return embeddings.unflatten(0, images.shape[:-3])

    def forward(self, embeddings: Tensor, points: Tensor, observed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return positions, log-variances and velocities for each row of `points` (B, N, D).

        Only a sample's first `observed` (B,) rows are read, so `embeddings` may end there. Embeddings with a batch
        of one are shared by all samples.
        """
        most_observed = int(observed.max())
        padding_mask = torch.arange(most_observed, device=points.device) >= observed[:, None]
        emissions = self.emit(embeddings[:, :most_observed], points, padding_mask)
        uncertainty_input = emissions.detach() if self.detach_uncertainty else emissions
        log_variances = functional.softplus(self.predict_uncertainty(uncertainty_input))
        positions = self.positions(emissions)
        velocities = self.predict_velo(emissions.detach()).tanh()
        return positions, log_variances, velocities

    def emit(self, embeddings: Tensor, points: Tensor, padding_mask: Tensor | None) -> Tensor:
        """Each row of `embeddings` is an observed step, except where `padding_mask` (B, rows) is true."""
        observed = int(embeddings.shape[1])
        past = points[:, :observed]
        visual_mask = None
        if padding_mask is not None:
            past = past.masked_fill(padding_mask[..., None], 0)
            visual_mask = padding_mask[: len(embeddings)]
        future_steps = int(points.shape[1]) - observed
        zero_padded = functional.pad(past, (0, 0, 0, future_steps))
        track = self.encoder_traj(self.location_feature(zero_padded), observed, padding_mask)
        visual = self.encoder_vis(embeddings, observed, visual_mask)
        return self.transition(visual.expand(len(track), -1, -1), track, padding_mask)

    def positions(self, emissions: Tensor) -> Tensor:
        return self.predict(emissions).tanh()

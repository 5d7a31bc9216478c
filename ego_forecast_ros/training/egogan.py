"""Train EgoGAN with the paper's three isolated updates: discriminator, generator, then encoder and decoder."""

from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from ego_forecast_ros.hands.grid import GRID_SIZE
from ego_forecast_ros.masks.features import FRAME_CHANNELS, PAST_AGES_STEPS, assemble
from ego_forecast_ros.networks.egogan import MOTION_INTERVALS_STEPS, MOTION_SIZE, Discriminator, EgoGan
from ego_forecast_ros.runtimes.select import Network
from ego_forecast_ros.timing import FUTURE_STEPS, MASK_HORIZON_STEPS, NS_PER_S, STEP_HZ
from ego_forecast_ros.training.clip_data import Clip, earlier_model, perceive_clips
from ego_forecast_ros.training.loop import Figures, Run, descend, export, fit
from ego_forecast_ros.trajectories.forecaster import ImageForecaster

CONFIG = {"widths": [16, 32, 48, 64]}
DISCRIMINATOR_WIDTH = 32
BATCH_SIZE = 32
L1_WEIGHT = 10  # the paper's
MOTION_GAIN = 2.5  # brings flow, in cells per step, into the range of the generator's tanh
THRESHOLD = 0.35


class _Prepared(NamedTuple):
    features: np.ndarray
    palm_offsets: np.ndarray  # (N, 2, 30, 2), as forecast live
    sparse_flow: np.ndarray  # (N, 2, 3, 4), of the background


def train_egogan(run: Run) -> None:
    usst_image = earlier_model(run, "usst_image")
    training, held_out = ([_prepare(clip, usst_image) for clip in clips] for clips in perceive_clips(run))
    samples = [_sample(clip, n) for clip in held_out for n in range(FUTURE_STEPS, len(clip.features) - FUTURE_STEPS, 6)]
    validation = [run.tensor(np.stack(part)) for part in zip(*samples, strict=True)]

    network, discriminator = EgoGan(**CONFIG), Discriminator(DISCRIMINATOR_WIDTH)
    both = nn.ModuleList([network, discriminator]).to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    mask_parameters = [p for name, p in network.named_parameters() if not name.startswith("generator")]
    for_masks = torch.optim.AdamW(mask_parameters, 3e-3, weight_decay=0.1)
    for_generator = torch.optim.AdamW(network.generator.parameters(), 1e-3, betas=(0.5, 0.999), weight_decay=0.1)
    for_discriminator = torch.optim.Adam(discriminator.parameters(), 1e-4, betas=(0.5, 0.999))

    def update(rng: np.random.Generator) -> Figures:
        clips = [training[n] for n in rng.integers(len(training), size=BATCH_SIZE)]
        samples = [_sample(clip, int(rng.integers(len(clip.features) - FUTURE_STEPS)), rng) for clip in clips]
        inputs, masks, real = (run.tensor(np.stack(part)) for part in zip(*samples, strict=True))
        features = network.encode(inputs.contiguous(memory_format=torch.channels_last))
        motion = network.generator(features[-1].detach())
        judged = (softplus(-discriminator(real)) + softplus(discriminator(motion.detach()))).mean() / 2
        losses = {"discriminator": descend(for_discriminator, judged)}
        fooling = softplus(-discriminator(motion)).mean() + L1_WEIGHT * (motion - real).abs().mean()
        losses["generator"] = descend(for_generator, fooling)
        logits = network.decode(features, motion.detach())
        return losses | {"masks": descend(for_masks, 20 * binary_cross_entropy_with_logits(logits, masks))}

    def validate() -> Figures:
        inputs, masks, real = validation
        truth = masks.unflatten(1, (-1, 2)).sum(2) > 0.5
        now = (len(PAST_AGES_STEPS) - 1) * FRAME_CHANNELS
        forecast = _f1(network(inputs).sum(2) >= THRESHOLD, truth)
        still = _f1(inputs[:, None, now : now + 2].sum(2) > 0.5, truth)
        error = (network.generator(network.encode(inputs)[-1]) - real).abs().mean() / real.abs().mean()
        margins = zip(MASK_HORIZON_STEPS, (forecast - still).tolist(), strict=True)
        return {f"F1 over zero motion at step {n}": m for n, m in margins} | {"head motion error / zero": float(error)}

    fit(run, both, [for_masks, for_generator, for_discriminator], update, validate)
    export(run, network, CONFIG, validate)


def _prepare(clip: Clip, usst_image: Network) -> _Prepared:
    forecaster = ImageForecaster(usst_image)
    offsets = [forecaster.step(n * NS_PER_S // STEP_HZ, palms) for n, palms in enumerate(clip.palms)]
    columns, rows = MOTION_SIZE
    cells = clip.features.astype(np.float32).reshape(
        -1, FRAME_CHANNELS, rows, GRID_SIZE[1] // rows, columns, GRID_SIZE[0] // columns
    )
    background = 1.001 - cells[:, :2].sum(1, keepdims=True)
    return _Prepared(clip.features, np.array(offsets), (cells[:, 2:] * background).sum((3, 5)) / background.sum((3, 5)))


def _sample(clip: _Prepared, now: int, rng: np.random.Generator | None = None) -> tuple[np.ndarray, ...]:
    """Return inputs, future masks and future head motion; with `rng`, mirrored and cropped at random."""
    frames = np.append(np.maximum(now - PAST_AGES_STEPS, 0), np.add(now, MASK_HORIZON_STEPS))
    features, offsets = torch.from_numpy(clip.features[frames]).float().numpy(), clip.palm_offsets[now]
    spans = pairwise(MOTION_INTERVALS_STEPS)
    motion = np.array([clip.sparse_flow[now + 1 + start : now + 1 + end].mean(0) for start, end in spans])
    if rng is not None:
        zoom = (2.2 ** rng.random() ** 2 * np.exp(abs(rng.normal(0, 0.1, 2)))).astype(np.float32)
        # Hands are mostly low in the picture, so crops are too.
        corner = (1 - 1 / zoom) * (rng.uniform(0.2, 0.8), rng.uniform(0.5, 1))
        if rng.random() < 0.5:
            features, offsets = features[:, [1, 0, 2, 3]], offsets[::-1]
            corner[0], zoom[0] = corner[0] + 1 / zoom[0], -zoom[0]
        features, motion, offsets = _crop(features, corner, zoom), _crop(motion, corner, zoom), offsets * zoom
        features[:, 2:] *= zoom[:, None, None]
        motion *= zoom[:, None, None]
    past, future = np.split(features, [len(PAST_AGES_STEPS)])
    masks = future[:, :2].reshape(-1, *GRID_SIZE[::-1]).clip(0, 1)
    return assemble(past, offsets), masks, np.tanh(MOTION_GAIN * motion).reshape(-1, *MOTION_SIZE[::-1])


def _crop(maps: np.ndarray, corner: np.ndarray, zoom: np.ndarray) -> np.ndarray:
    """Resample (..., h, w) from `corner`, in shares of the picture. A negative zoom mirrors."""
    size = maps.shape[:-3:-1]
    warp = np.column_stack([np.diag(1 / zoom), corner * size + 0.5 / zoom - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    planes = maps.reshape(-1, *size[::-1])
    return np.array([cv2.warpAffine(p, warp, size, None, flags, cv2.BORDER_REPLICATE) for p in planes]).reshape(
        maps.shape
    )


def _f1(marked: Tensor, truth: Tensor) -> Tensor:
    return 200 * (marked & truth).sum((0, 2, 3)) / (marked.sum((0, 2, 3)) + truth.sum((0, 2, 3))).clamp(min=1)

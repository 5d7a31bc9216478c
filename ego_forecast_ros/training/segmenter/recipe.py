"""Train the hand segmenter from an ImageNet trunk."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from heapq import nlargest

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ego_forecast_ros.errors import EgoForecastError
from ego_forecast_ros.evaluation.datasets.labelled import Labelled
from ego_forecast_ros.geometry.camera import rescale_px
from ego_forecast_ros.images.sampling import shrink
from ego_forecast_ros.networks.blocks import double
from ego_forecast_ros.networks.segmenter import FoldedConv, Segmenter
from ego_forecast_ros.networks.shapes import GRID_SIZE, INPUT_SIZE
from ego_forecast_ros.support.process import progress
from ego_forecast_ros.training.export import export
from ego_forecast_ros.training.loop import Figures, descend, fit, warm_cosine
from ego_forecast_ros.training.pretrained import download, read_state
from ego_forecast_ros.training.run import Run
from ego_forecast_ros.training.segmenter.augment import augment, degrade
from ego_forecast_ros.training.segmenter.backgrounds import crop, make_backgrounds, read_photos
from ego_forecast_ros.training.segmenter.data import (
    STRANGER,
    TAUGHT_FOLDER,
    UNSURE,
    Example,
    find_clips,
    read_labelled_clip,
    read_own_clip,
    read_taught_clip,
    source_of,
)
from ego_forecast_ros.training.segmenter.pruning import PRUNED_WIDTHS, imitation_losses, prune
from ego_forecast_ros.training.segmenter.renders import render_examples

CONFIG = {"widths": [64, 32, 16], "outputs": 4}
PRETRAINED = "timm/mobilenetv3_large_100.ra_in1k"
PRETRAINED_STAGES = (1, 2, 3, 4, 2, 1)  # our blocks in each of its stages
FROZEN_BLOCKS = 4
STEPS, BATCH_SIZE = 24_000, 16
RENDERED_SHARE = 0.18
# Fine-tuning is partly gentler, and dwells on the backgrounds that fool the starting weights most.
GENTLE_SHARE, MINED_PER_STEP, FOOLING_SHARE, FOOLING_REPEATS = 0.5, 2, 0.04, 2
MAX_ROOMS = 400
PRUNING_BATCHES, IMITATION_STEPS, IMITATION_RATE = 96, 7000, 2e-3
PALM_SPREAD_CELLS = 0.9


def train_segmenter(run: Run) -> None:
    rng, steps = run.rng(), (run.options.steps or IMITATION_STEPS) if run.options.prune else run.steps(STEPS)
    read = read_own_clip if isinstance(run.dataset, Labelled) else read_labelled_clip
    training, held_out = find_clips(run.dataset, "*.npz")
    network, config = run.network(Segmenter, CONFIG)
    if run.options.prune and "expanded" in config:
        raise EgoForecastError(f"{run.start} is already pruned")
    by_source: dict[str, list[Example]] = defaultdict(list)
    for path in progress(training, "reading clips"):
        by_source[source_of(path)] += read(path)
    for video in find_clips(run.dataset, "*.mp4")[0]:
        if (path := run.dataset.root / TAUGHT_FOLDER / f"{video.stem}.npz").exists():
            by_source[source_of(path)] += read_taught_clip(path, video)
    validation = [example for path in held_out for example in read(path)[::3]]
    real = [examples for examples in by_source.values() if examples]
    weights = np.array([len(examples) ** 0.4 for examples in real])
    shares = [*(weights / weights.sum() * (1 - RENDERED_SHARE)), RENDERED_SHARE]
    backgrounds = make_backgrounds([e for examples in real for e in examples[:: len(examples) // 250 + 1]], rng)
    backgrounds += read_photos(run.dataset.root)
    pools = [*real, render_examples(min(MAX_ROOMS, steps // 30 + 1), rng)]

    if not run.start:
        load_pretrained_trunk(network)
    network.to(memory_format=torch.channels_last)
    if run.start:
        backgrounds += FOOLING_REPEATS * _fooling(run, network, backgrounds, MINED_PER_STEP * steps, rng)

    def batch(rng: np.random.Generator, size: int) -> list[np.ndarray]:
        pairs = [
            [pools[n][rng.integers(len(pools[n]))] for n in pair]
            for pair in rng.choice(len(pools), (size, 2), p=shares)
        ]
        examples = [
            augment(wearer, stranger, backgrounds, rng, bool(run.start) and rng.random() < GENTLE_SHARE)
            for wearer, stranger in pairs
        ]
        return [np.stack(part) for part in zip(*examples, strict=True)]

    if run.options.prune:
        original, config = network.eval(), config | {"expanded": PRUNED_WIDTHS}
        network = Segmenter(**config).to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        count = min(PRUNING_BATCHES, steps)
        prune(original, network, (run.tensor(batch(rng, BATCH_SIZE)[0]) for _ in range(count)))
        optimiser = torch.optim.AdamW(network.parameters(), IMITATION_RATE, weight_decay=0, fused=True)
        objective = partial(_from_original, run, network, original)
    else:
        optimiser, objective = _optimiser(network), partial(_from_labels, run, network)
    batch_at = run.batches(lambda step: batch(run.rng(step), run.batch_size(BATCH_SIZE)), steps)

    def update(step: int) -> Figures:
        total, losses = objective(batch_at(step))
        descend(optimiser, total)
        return {name: loss.item() for name, loss in losses.items()}

    def validate() -> Figures:
        return _score(run, network, validation)

    fit(run, steps, network, {optimiser: warm_cosine}, update, validate)
    export(run, steps, network, config, validate)


def _from_labels(run: Run, network: Segmenter, batch: Sequence[np.ndarray]) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss, and its parts."""
    rgb, labels, palms_px, _ = batch
    with run.mixed_precision():
        logits = network(run.tensor(rgb))
    palms = run.tensor(rescale_px(palms_px, INPUT_SIZE, GRID_SIZE).astype(np.float32))
    losses = _losses(logits.float().contiguous(), run.tensor(labels), palms)
    return losses["hand"] + 0.25 * (losses["side"] + losses["owner"]) + 0.08 * losses["palm"], losses


def _from_original(
    run: Run, network: Segmenter, original: Segmenter, batch: Sequence[np.ndarray]
) -> tuple[Tensor, dict[str, Tensor]]:
    for decoder in (network.context, network.laterals, network.merges):
        decoder.eval()  # it keeps the original's statistics
    with run.mixed_precision():
        losses = imitation_losses(original, network, run.tensor(batch[0]))
    return torch.stack([*losses.values()]).sum(), losses


def _optimiser(network: Segmenter) -> torch.optim.AdamW:
    # Early and depthwise filters stay as ImageNet made them: they cost the most to train, and transfer well.
    for frozen in (network.stem, network.blocks[:FROZEN_BLOCKS]):
        frozen.requires_grad_(False)
    for name, parameter in network.named_parameters():
        if ".depthwise." in name:
            parameter.requires_grad_(False)
    trunk = [p for p in network.blocks.parameters() if p.requires_grad]
    decoder = [p for name, p in network.named_parameters() if not name.startswith(("blocks", "stem"))]
    groups = [{"params": trunk, "lr": 4e-4}, {"params": decoder, "lr": 3e-3}]
    return torch.optim.AdamW(groups, weight_decay=0.02, fused=True)


def _fooling(
    run: Run, network: Segmenter, backgrounds: list[np.ndarray], count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """The crops in which the network sees most hand."""

    def candidates() -> Iterator[tuple[float, np.ndarray]]:
        for _ in range(count // BATCH_SIZE):
            crops = [crop(backgrounds, rng) for _ in range(BATCH_SIZE)]
            with torch.no_grad(), run.mixed_precision():
                logits = network.eval()(run.tensor(np.stack([degrade(each, rng) for each in crops])))
            yield from zip(logits[:, 0].float().sigmoid().sum((1, 2)).tolist(), crops, strict=True)

    return [picture for _, picture in nlargest(round(FOOLING_SHARE * count), candidates(), key=lambda pair: pair[0])]


def load_pretrained_trunk(network: Segmenter) -> None:
    state = read_state(download(PRETRAINED))

    def fold(conv: FoldedConv, conv_name: str, norm_name: str) -> None:
        gain = state[f"{norm_name}.weight"] / (state[f"{norm_name}.running_var"] + 1e-5).sqrt()
        bias = state[f"{norm_name}.bias"] - gain * state[f"{norm_name}.running_mean"]
        conv.load_state_dict({"weight": state[f"{conv_name}.weight"], "gain": gain.view(-1, 1, 1, 1), "bias": bias})

    fold(network.stem, "conv_stem", "bn1")
    names = [f"blocks.{stage}.{n}" for stage, count in enumerate(PRETRAINED_STAGES) for n in range(count)]
    for block, name in zip(network.blocks.children(), names, strict=True):
        convs = [child for child in block.children() if isinstance(child, FoldedConv)]
        theirs = ("conv_pw", "conv_dw", "conv_pwl") if len(convs) == 3 else ("conv_dw", "conv_pw")
        for n, (conv, conv_name) in enumerate(zip(convs, theirs, strict=True), start=1):
            fold(conv, f"{name}.{conv_name}", f"{name}.bn{n}")
        if f"{name}.se.conv_reduce.weight" in state:
            layers = {0: "conv_reduce", 2: "conv_expand"}
            block.get_submodule("excite").load_state_dict(
                {
                    f"{n}.{key}": state[f"{name}.se.{layer}.{key}"]
                    for n, layer in layers.items()
                    for key in ("weight", "bias")
                }
            )


def _losses(logits: Tensor, labels: Tensor, palms: Tensor) -> dict[str, Tensor]:
    """`labels` are at the input's size, `palms` (B, 2, 2) in grid cells."""
    shares = functional.avg_pool2d(torch.stack([labels == n for n in (1, 2, STRANGER, UNSURE)], 1).float(), 2)
    hand_logits, target, sure = double(logits[:, :1])[:, 0], shares[:, :3].sum(1), shares[:, 3] == 0
    entropy = functional.binary_cross_entropy_with_logits(hand_logits, target, weight=sure.float())
    marked = hand_logits.sigmoid() * sure
    dice = 1 - (2 * (marked * target).sum((1, 2)) + 60) / ((marked + target).sum((1, 2)) + 60)

    sides, strangers = functional.avg_pool2d(shares[:, :3], 2).split([2, 1], 1)
    side = _choice(logits[:, 1], sides[:, 0], sides[:, 1])
    owner = _choice(logits[:, 3:].sum(1), sides.sum(1), strangers[:, 0])

    # The palm is a softmax over each hand's own surroundings, as at inference.
    known = ((palms > 0) & (palms < palms.new_tensor(GRID_SIZE) - 1)).all(2) & (sides.sum((2, 3)) > 4)
    images = known.nonzero()[:, 0]
    columns, rows = (
        torch.arange(n, device=palms.device) - palms[known][:, axis, None] for axis, n in enumerate(GRID_SIZE)
    )
    bump = (-(rows[:, :, None] ** 2 + columns[:, None] ** 2) / (2 * PALM_SPREAD_CELLS**2)).flatten(1).softmax(1)
    near = (functional.max_pool2d(sides[known][:, None], 3, 1, 1).flatten(1) > 0) | (bump > 1e-4)
    palm = -(bump * logits[images, 2].flatten(1).masked_fill(~near, -30).log_softmax(1)).sum() / max(len(images), 1)
    return {"hand": 3 * entropy + 0.7 * dice.mean(), "side": side, "owner": owner, "palm": palm}


def _choice(logits: Tensor, no: Tensor, yes: Tensor) -> Tensor:
    """Cross-entropy over the cells that are one or the other."""
    return -(no * functional.logsigmoid(-logits) + yes * functional.logsigmoid(logits)).sum() / ((no + yes).sum() + 1)


def _score(run: Run, network: Segmenter, examples: list[Example]) -> Figures:
    overlap = union = agreed = 0
    for rgb, labels, *_ in examples:
        logits = functional.interpolate(
            network(run.tensor(shrink(rgb, INPUT_SIZE)[None])), labels.shape, mode="bilinear"
        )
        marked, right = (logits[0, :2] > 0).cpu().numpy() & (labels != UNSURE)
        truth = (labels == 1) | (labels == 2)
        overlap, union = overlap + (marked & truth).sum(), union + (marked | truth).sum()
        agreed += (marked & truth & (right == (labels == 2))).sum()
    return {"IoU": float(overlap / max(union, 1)), "sides agree": float(agreed / max(overlap, 1))}

"""What `ego-forecast train` can be asked for. Importing this needs no torch."""

from dataclasses import dataclass, fields
from pathlib import Path

from ego_forecast_ros.errors import EgoForecastError

PRESETS = ("realtime", "paper")
BACKBONES = {"usst": ("resnet18", "vit"), "usst_image": ("resnet18", "vit"), "egogan": ("resnet50", "resnet101")}
TARGETS = ("global", "local")
CONVERGENCES = ("published", "quick")
SHIPPED = "shipped"  # the value of `init` that names the shipped weights
ALWAYS_IN_COMMAND = ("model", "data", "out", "steps", "seed")


@dataclass(frozen=True)
class Options:
    """None means the recipe's own choice, or that of the weights in `init`."""

    model: str
    data: Path
    out: Path
    steps: int | None = None
    seed: int = 0
    preset: str | None = None
    init: str | None = None
    batch_size: int | None = None
    backbone: str | None = None
    backbone_weights: Path | None = None
    target: str | None = None
    convergence: str | None = None
    head_motion: str | None = None
    adversarial_masks: bool = False
    prune: bool = False
    axes: str | None = None  # of logs of tracked hands

    def check(self, preset: str) -> None:
        """Refuse options that would have no effect on this model."""
        paper = preset == "paper"
        if paper and self.model not in BACKBONES:
            raise EgoForecastError(f"{self.model} has no paper preset")
        if self.prune and not self.init:
            raise EgoForecastError("--prune needs --init, the segmenter to prune")
        applies = {
            "backbone": paper and self.backbone in BACKBONES[self.model],
            "backbone_weights": paper and not self.init,
            "target": paper and self.model == "usst",
            "convergence": paper and self.model != "egogan",
            "head_motion": self.model == "egogan" and (paper or self.head_motion != "given"),
            "adversarial_masks": self.model == "egogan",
            "prune": self.model == "segmenter",
            "axes": self.model == "usst" and not paper,
        }
        for name, applicable in applies.items():
            if getattr(self, name) and not applicable:
                condition = " when fine-tuning" if self.init else ""
                raise EgoForecastError(f"{self._flag(name)} does not apply to {preset} {self.model}{condition}")

    def command(self, steps: int) -> str:
        """The command that repeats this run, without this machine's paths."""
        words = [f"ego-forecast train {self.model} --data DATA --out OUT --steps {steps} --seed {self.seed}"]
        for field in fields(self):
            if field.name not in ALWAYS_IN_COMMAND and getattr(self, field.name):
                words.append(self._flag(field.name))
        return " ".join(words)

    def _flag(self, name: str) -> str:
        """An option as it is typed. A path is reduced to its last component."""
        flag = "--" + name.replace("_", "-")
        value = getattr(self, name)
        return flag if value is True else f"{flag} {Path(str(value)).name}"

"""EgoGAN's encoder: I3D ResNet-50 or -101 without non-local blocks, under PySlowFast's names."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional

BLOCK_COUNTS = {"resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
TEMPORAL_KERNELS = ((3,), (3, 1), (3, 1), (1, 3))  # each stage repeats its pattern


def _conv(inputs: int, outputs: int, frames: int, side: int, stride: int = 1) -> nn.Conv3d:
    padding = (frames // 2, side // 2, side // 2)
    conv = nn.Conv3d(inputs, outputs, (frames, side, side), (1, stride, stride), padding, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, frames: int, stride: int) -> None:
        super().__init__()
        outputs, projected = 4 * inner, inputs != 4 * inner
        self.branch1 = _conv(inputs, outputs, 1, 1, stride) if projected else nn.Identity()
        self.branch1_bn = nn.BatchNorm3d(outputs) if projected else nn.Identity()
        layers = OrderedDict(a=_conv(inputs, inner, frames, 1), a_bn=nn.BatchNorm3d(inner), a_relu=nn.ReLU(True))
        layers.update(b=_conv(inner, inner, 1, 3, stride), b_bn=nn.BatchNorm3d(inner), b_relu=nn.ReLU(True))
        layers.update(c=_conv(inner, outputs, 1, 1), c_bn=nn.BatchNorm3d(outputs))
        self.branch2 = nn.Sequential(layers)
        nn.init.zeros_(self.branch2.get_parameter("c_bn.weight"))  # without Kinetics weights, start as the identity

    def forward(self, x: Tensor) -> Tensor:
        return self.branch2(x).add_(self.branch1_bn(self.branch1(x))).relu_()


class I3d(nn.Module):
    def __init__(self, backbone: str) -> None:
        super().__init__()
        stem = OrderedDict(conv=_conv(3, 64, 5, 7, 2), bn=nn.BatchNorm3d(64), relu=nn.ReLU(True))
        stem.update(pool=nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1)))
        self.s1 = nn.Sequential(OrderedDict(pathway0_stem=nn.Sequential(stem)))
        inputs = 64
        for n, (count, kernels) in enumerate(zip(BLOCK_COUNTS[backbone], TEMPORAL_KERNELS, strict=True)):
            stage, inner = nn.Sequential(), 64 * 2**n
            for block in range(count):
                stride = 2 if n and not block else 1
                stage.add_module(
                    f"pathway0_res{block}", Bottleneck(inputs, inner, kernels[block % len(kernels)], stride)
                )
                inputs = 4 * inner
            self.add_module(f"s{n + 2}", stage)

    def forward(self, video: Tensor) -> list[Tensor]:
        """Map (B, 3, 8, H, W) to each stage's features."""
        features = []
        for name, stage in self.named_children():
            video = stage(video)
            features.append(video := functional.max_pool3d(video, (2, 1, 1)) if name == "s2" else video)
        return features

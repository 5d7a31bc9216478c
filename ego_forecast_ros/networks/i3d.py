"""EgoGAN's encoder: I3D ResNet-50 or -101 without non-local blocks, under PySlowFast's names."""

from collections import OrderedDict

from torch import Tensor, nn
from torch.nn import functional

BLOCK_COUNTS = {"resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
TEMPORAL_KERNELS = ((3,), (3, 1), (3, 1), (1, 3))  # each stage repeats its pattern over its blocks
STEM_WIDTH = 64
EXPANSION = 4  # a bottleneck's output width over its inner width


def _conv(inputs: int, outputs: int, frames: int, side: int, stride: int = 1) -> nn.Conv3d:
    """A convolution over `frames` frames and `side` pixels. The stride is spatial only."""
    padding = (frames // 2, side // 2, side // 2)
    conv = nn.Conv3d(inputs, outputs, (frames, side, side), (1, stride, stride), padding, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


class Bottleneck(nn.Module):
    """A residual block. `branch1` is the shortcut."""

    def __init__(self, inputs: int, inner: int, frames: int, stride: int) -> None:
        super().__init__()
        outputs = EXPANSION * inner
        projected = inputs != outputs
        self.branch1 = _conv(inputs, outputs, frames=1, side=1, stride=stride) if projected else nn.Identity()
        self.branch1_bn = nn.BatchNorm3d(outputs) if projected else nn.Identity()
        self.branch2 = nn.Sequential(
            OrderedDict(
                a=_conv(inputs, inner, frames=frames, side=1),
                a_bn=nn.BatchNorm3d(inner),
                a_relu=nn.ReLU(inplace=True),
                b=_conv(inner, inner, frames=1, side=3, stride=stride),
                b_bn=nn.BatchNorm3d(inner),
                b_relu=nn.ReLU(inplace=True),
                c=_conv(inner, outputs, frames=1, side=1),
                c_bn=nn.BatchNorm3d(outputs),
            )
        )
        nn.init.zeros_(self.branch2.get_parameter("c_bn.weight"))  # without Kinetics weights, start as the identity

    def forward(self, x: Tensor) -> Tensor:
        residual = self.branch2(x)
        shortcut = self.branch1_bn(self.branch1(x))
        return residual.add_(shortcut).relu_()


class I3d(nn.Module):
    """The stem is `s1`, and the four residual stages are `s2` to `s5`."""

    def __init__(self, backbone: str) -> None:
        super().__init__()
        stem = OrderedDict(
            conv=_conv(3, STEM_WIDTH, frames=5, side=7, stride=2),
            bn=nn.BatchNorm3d(STEM_WIDTH),
            relu=nn.ReLU(inplace=True),
            pool=nn.MaxPool3d(kernel_size=(1, 3, 3), stride=(1, 2, 2), padding=(0, 1, 1)),
        )
        self.s1 = nn.Sequential(OrderedDict(pathway0_stem=nn.Sequential(stem)))
        inputs = STEM_WIDTH
        for index, (block_count, kernels) in enumerate(zip(BLOCK_COUNTS[backbone], TEMPORAL_KERNELS, strict=True)):
            stage = nn.Sequential()
            inner = STEM_WIDTH * 2**index
            for block in range(block_count):
                frames = kernels[block % len(kernels)]
                stride = 2 if index > 0 and block == 0 else 1
                stage.add_module(f"pathway0_res{block}", Bottleneck(inputs, inner, frames, stride))
                inputs = EXPANSION * inner
            self.add_module(f"s{index + 2}", stage)

    def forward(self, video: Tensor) -> list[Tensor]:
        """Map (B, 3, 8, H, W) to each stage's features."""
        x = video
        features = []
        for name, stage in self.named_children():
            x = stage(x)
            if name == "s2":
                x = functional.max_pool3d(x, kernel_size=(2, 1, 1))  # halve the number of frames
            features.append(x)
        return features

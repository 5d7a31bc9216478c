"""USST's frame embeddings: frozen ImageNet trunks, steered by learned visual prompts. Inputs are (B, 3, 64, 64)."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.images.thumbnail import IMAGE_PX
from ego_forecast_ros.networks.transformer import EncoderBlock, GeluMlp

EMBEDDING_WIDTH = 256
MLP_WIDTH = 512  # between a trunk's features and the embedding

BORDER_PX = 5  # the ResNet's prompt is a learned border around the image
RESNET_FEATURES = 512 * 3 * 3  # its last feature map, for an image with that border

VIT_WIDTH = 768
VIT_HEADS = 12
VIT_BLOCKS = 12
VIT_PATCH_PX = 16
VIT_NORM_EPS = 1e-6
VIT_PROMPTS = 10  # the ViT's prompts are learned tokens
VIT_PROMPT_BOUND = 0.0625  # they start uniformly distributed within this bound


class BasicBlock(nn.Module):
    """ResNet's residual block. One that doubles the width also halves the resolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, kernel_size=3, stride=stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, kernel_size=3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, kernel_size=1, stride=stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        residual = torch.relu(self.bn1(self.conv1(x)))
        residual = self.bn2(self.conv2(residual))
        return torch.relu(residual + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, kernel_size=7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64), BasicBlock(64, 64))
        self.layer2 = nn.Sequential(BasicBlock(64, 128), BasicBlock(128, 128))
        self.layer3 = nn.Sequential(BasicBlock(128, 256), BasicBlock(256, 256))
        self.layer4 = nn.Sequential(BasicBlock(256, 512), BasicBlock(512, 512))
        self.fc = nn.Linear(512, 1000)  # unused, but in every checkpoint

    def forward(self, x: Tensor) -> Tensor:
        x = torch.relu(self.bn1(self.conv1(x)))
        x = functional.max_pool2d(x, kernel_size=3, stride=2, padding=1)
        for layer in (self.layer1, self.layer2, self.layer3, self.layer4):
            x = layer(x)
        return x


class PromptedResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # The top and bottom borders, then the left and right ones.
        self.prompt_embeddings_tb = nn.Parameter(torch.randn(1, 3, 2 * BORDER_PX, IMAGE_PX + 2 * BORDER_PX))
        self.prompt_embeddings_lr = nn.Parameter(torch.randn(1, 3, IMAGE_PX, 2 * BORDER_PX))
        self.backbone = ResNet18().requires_grad_(False)
        self.mlp = GeluMlp(RESNET_FEATURES, MLP_WIDTH, EMBEDDING_WIDTH)

    def forward(self, images: Tensor) -> Tensor:
        images = _add_borders(images, self.prompt_embeddings_lr, dim=3)
        images = _add_borders(images, self.prompt_embeddings_tb, dim=2)
        features = self.backbone(images.contiguous(memory_format=torch.channels_last))
        return self.mlp(features.flatten(1))


def _add_borders(images: Tensor, prompt: Tensor, dim: int) -> Tensor:
    before, after = prompt.expand(len(images), -1, -1, -1).chunk(2, dim)
    return torch.cat([before, images, after], dim)


class FusedAttention(nn.Module):
    """The ViT's self-attention, whose queries, keys and values come from one linear layer."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(VIT_WIDTH, 3 * VIT_WIDTH)
        self.proj = nn.Linear(VIT_WIDTH, VIT_WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.qkv(tokens).unflatten(2, (3, VIT_HEADS, -1))
        queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # each (B, heads, tokens, head width)
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        return self.proj(attended.transpose(1, 2).flatten(2))


class VitB16(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        patch_count = (IMAGE_PX // VIT_PATCH_PX) ** 2
        self.cls_token = nn.Parameter(torch.zeros(1, 1, VIT_WIDTH))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + patch_count, VIT_WIDTH))
        projection = nn.Conv2d(3, VIT_WIDTH, kernel_size=VIT_PATCH_PX, stride=VIT_PATCH_PX)
        self.patch_embed = nn.Sequential(OrderedDict(proj=projection))
        self.blocks = nn.Sequential()
        for _ in range(VIT_BLOCKS):
            mlp = GeluMlp(VIT_WIDTH, 4 * VIT_WIDTH, VIT_WIDTH)
            self.blocks.append(EncoderBlock(VIT_WIDTH, FusedAttention(), mlp, eps=VIT_NORM_EPS))
        self.norm = nn.LayerNorm(VIT_WIDTH, VIT_NORM_EPS)

    def forward(self, images: Tensor, prompts: Tensor) -> Tensor:
        """Return the class token's output. The prompts go between that token and the patches."""
        patches = self.patch_embed(images).flatten(2).transpose(1, 2) + self.pos_embed[:, 1:]
        class_token = self.cls_token + self.pos_embed[:, :1]
        leading = torch.cat([class_token, prompts], dim=1).expand(len(images), -1, -1)
        tokens = self.blocks(torch.cat([leading, patches], dim=1))
        return self.norm(tokens[:, 0])


class PromptedVit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        prompts = torch.empty(1, VIT_PROMPTS, VIT_WIDTH).uniform_(-VIT_PROMPT_BOUND, VIT_PROMPT_BOUND)
        self.prompt_embeddings = nn.Parameter(prompts)
        self.backbone = VitB16().requires_grad_(False)
        self.mlp = GeluMlp(VIT_WIDTH, MLP_WIDTH, EMBEDDING_WIDTH)

    def forward(self, images: Tensor) -> Tensor:
        return self.mlp(self.backbone(images, self.prompt_embeddings))

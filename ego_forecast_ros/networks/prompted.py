"""USST's frame embeddings: frozen ImageNet trunks, steered by learned visual prompts. Inputs are (B, 3, 64, 64)."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from ego_forecast_ros.images.thumbnail import IMAGE_PX
from ego_forecast_ros.networks.transformer import EncoderBlock, GeluMlp

EMBEDDING = 256
BORDER_PX = 5
VIT_WIDTH, VIT_HEADS, VIT_BLOCKS, VIT_PATCH_PX, VIT_PROMPTS = 768, 12, 12, 16, 10


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.bn2(self.conv2(torch.relu(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(BasicBlock(max(width // 2, 64), width), BasicBlock(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)  # unused, but in every checkpoint

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(torch.relu(self.bn1(self.conv1(x))), 3, 2, 1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x))))


class PromptedResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.prompt_embeddings_tb = nn.Parameter(torch.randn(1, 3, 2 * BORDER_PX, IMAGE_PX + 2 * BORDER_PX))
        self.prompt_embeddings_lr = nn.Parameter(torch.randn(1, 3, IMAGE_PX, 2 * BORDER_PX))
        self.backbone = ResNet18().requires_grad_(False)
        self.mlp = GeluMlp(512 * 3 * 3, 512, EMBEDDING)

    def forward(self, images: Tensor) -> Tensor:
        for axis, prompt in ((3, self.prompt_embeddings_lr), (2, self.prompt_embeddings_tb)):
            before, after = prompt.expand(len(images), -1, -1, -1).chunk(2, axis)
            images = torch.cat([before, images, after], axis)
        return self.mlp(self.backbone(images.contiguous(memory_format=torch.channels_last)).flatten(1))


class FusedAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.proj = nn.Linear(VIT_WIDTH, 3 * VIT_WIDTH), nn.Linear(VIT_WIDTH, VIT_WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        queries, keys, values = self.qkv(tokens).unflatten(2, (3, VIT_HEADS, -1)).permute(2, 0, 3, 1, 4)
        return self.proj(functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))


class VitB16(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.zeros(1, 1, VIT_WIDTH))
        self.pos_embed = nn.Parameter(torch.zeros(1, 1 + (IMAGE_PX // VIT_PATCH_PX) ** 2, VIT_WIDTH))
        self.patch_embed = nn.Sequential(OrderedDict(proj=nn.Conv2d(3, VIT_WIDTH, VIT_PATCH_PX, VIT_PATCH_PX)))
        self.blocks = nn.Sequential()
        for _ in range(VIT_BLOCKS):
            mlp = GeluMlp(VIT_WIDTH, 4 * VIT_WIDTH, VIT_WIDTH)
            self.blocks.append(EncoderBlock(VIT_WIDTH, FusedAttention(), mlp, eps=1e-6))
        self.norm = nn.LayerNorm(VIT_WIDTH, 1e-6)

    def forward(self, images: Tensor, prompts: Tensor) -> Tensor:
        patches = self.patch_embed(images).flatten(2).transpose(1, 2) + self.pos_embed[:, 1:]
        leading = torch.cat([self.cls_token + self.pos_embed[:, :1], prompts], 1).expand(len(images), -1, -1)
        return self.norm(self.blocks(torch.cat([leading, patches], 1))[:, 0])


class PromptedVit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.prompt_embeddings = nn.Parameter(torch.empty(1, VIT_PROMPTS, VIT_WIDTH).uniform_(-0.0625, 0.0625))
        self.backbone = VitB16().requires_grad_(False)
        self.mlp = GeluMlp(VIT_WIDTH, 512, EMBEDDING)

    def forward(self, images: Tensor) -> Tensor:
        return self.mlp(self.backbone(images, self.prompt_embeddings))

"""MiniLM and ResNet-18 in plain PyTorch, with random weights, for a machine that cannot fetch the real ones."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class EncoderLayer(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, width: int = 384, heads: int = 12, hidden: int = 1536) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = (to(x).unflatten(-1, (self.heads, -1)).transpose(1, 2) for to in (self.query, self.key, self.value))
        attended = functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        x = self.first_norm(x + self.out(attended))
        y: Tensor = self.second_norm(x + self.down(functional.gelu(self.up(x))))
        return y


class MiniLm(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places, self.types = (nn.Embedding(count, 384) for count in (30522, 512, 2))
        self.norm, self.layers = nn.LayerNorm(384), nn.ModuleList(EncoderLayer() for _ in range(6))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor) -> Tensor:
        places = self.places.weight[: input_ids.shape[1]]
        x: Tensor = self.norm(self.words(input_ids) + self.types(token_type_ids) + places)
        mask = (1 - attention_mask[:, None, None, :].to(x.dtype)) * torch.finfo(x.dtype).min
        for layer in self.layers:
            x = layer(x, mask)
        return x


class Block(nn.Module):  # type: ignore[misc, unused-ignore]
    """Its batch norms are folded into the convolutions, as they are in ours."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(before, after, 3, after // before, 1), nn.Conv2d(after, after, 3, 1, 1)
        self.shortcut = nn.Identity() if before == after else nn.Conv2d(before, after, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.second(functional.relu(self.first(x))) + self.shortcut(x))


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    return nn.Sequential(*stem, *map(Block, widths, widths[1:]), *head)

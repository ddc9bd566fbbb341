"""A small trained network between the frozen backbone and the agent.

DINOv2's tokens say what each patch shows. The agent also needs to know which object a patch
belongs to and how far that reaches, in few enough channels to read 25 cells at every step.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from boxseek.common.windows import Grid
from boxseek.config.schema import NeckSettings

SIDES = 3  # of the seeds: 1/2, 1/8 and 1/32 of the image
ATTENTION_REACH = (1.0, 3.0, 6.0, 12.0)  # each head's penalty for a distance of one image side


def axis_centres(cells: int, device: torch.device) -> Tensor:
    return (torch.arange(cells, device=device) + 0.5) / cells


def cell_centres(grid: Grid, device: torch.device) -> Tensor:
    """[cells, 2] as (x, y) fractions, row by row."""
    y, x = (axis_centres(cells, device) for cells in grid)
    return torch.stack([x.repeat(grid.height), y.repeat_interleave(grid.width)], dim=1)


def seed_side(index: Tensor) -> Tensor:
    return 0.5 * 0.25**index


def nearest_seed_side(areas: Tensor) -> Tensor:
    """The index of the square that is closest to each area, by ratio."""
    return (-0.25 * areas.log2() - 0.5).round().clamp(0, SIDES - 1).long()


class Heads(nn.Module):
    """Linear heads on each cell of the map, which choose the seeds."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.evidence = nn.Linear(channels, classes)  # logit: is an object's centre here?
        self.side = nn.Linear(channels, SIDES)  # logits: which of the grid's squares fits it best?
        nn.init.constant_(self.evidence.bias, -5)


class Neck(nn.Module):
    """Three scales, down and up again, so that every cell sees the whole of a large object."""

    def __init__(self, token_width: int, classes: int, settings: NeckSettings) -> None:
        """`token_width` is the backbone's width times the number of its layers that are kept."""
        super().__init__()
        width = settings.width
        self.stem = nn.Linear(token_width, width)
        self.fine_in = _Block(width)
        self.middle_in = nn.Sequential(_Block(width), _Grouping(width))
        self.coarse = nn.Sequential(_Block(width), _Block(width), _Block(width))
        self.middle_out = _Block(width)
        self.fine_out = _Block(width)
        self.norm = nn.LayerNorm(width)
        self.out = nn.Linear(width, settings.channels)
        self.heads = Heads(settings.channels, classes)

    def forward(self, tokens: Tensor, grid: Grid, channel_mask: Tensor | None = None) -> Tensor:
        """tokens: the values of `Tokens`, in floats. Returns [B, height, width, channels]."""
        x = F.layer_norm(tokens, tokens.shape[-1:]).flatten(2)
        x = self.stem(x if channel_mask is None else x.mul_(channel_mask))
        fine = self.fine_in((x[:, 1:] + 0.3 * x[:, :1]).unflatten(1, grid))
        middle = self.middle_in(_halve(fine))
        middle = self.middle_out(middle + _resize(self.coarse(_halve(middle)), middle))
        maps: Tensor = self.out(self.norm(self.fine_out(fine + _resize(middle, fine))))
        return maps


class _Block(nn.Module):
    """A residual 3 × 3 convolution on [B, H, W, C]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.kernel = nn.Linear(9 * width, width)  # held as a matrix, which is what Muon takes
        self.mix = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        kernel = self.kernel.weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2)
        y = F.conv2d(self.norm(x).permute(0, 3, 1, 2), kernel, self.kernel.bias, padding=1)
        mixed: Tensor = self.mix(F.gelu(y.permute(0, 2, 3, 1)))
        return x + mixed


class _Grouping(nn.Module):
    """Self-attention whose output includes the mean offset to the cells that it attended to."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width + 4 * len(ATTENTION_REACH), width)

    def forward(self, x: Tensor) -> Tensor:
        batch, grid = x.shape[0], Grid(*x.shape[1:3])
        qkv = self.qkv(self.norm(x)).view(batch, grid.cells, 3, len(ATTENTION_REACH), -1)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        centres = cell_centres(grid, x.device)
        offsets = centres[None] - centres[:, None]
        distance = offsets.square().sum(dim=-1).sqrt().to(q.dtype)
        penalty = torch.stack([reach * distance for reach in ATTENTION_REACH])
        attention = ((q * q.shape[-1] ** -0.5) @ k.transpose(2, 3) - penalty).softmax(dim=-1)
        layout = 8 * torch.cat([offsets, offsets.abs()], dim=-1).to(attention.dtype)
        gathered = [attention @ v, torch.einsum("bhnm,nmk->bhnk", attention, layout)]
        mixed: Tensor = self.mix(torch.cat(gathered, dim=-1).transpose(1, 2).flatten(2))
        return x + mixed.view_as(x)


def _halve(x: Tensor) -> Tensor:
    return F.avg_pool2d(x.permute(0, 3, 1, 2), 2, ceil_mode=True).permute(0, 2, 3, 1)


def _resize(x: Tensor, like: Tensor) -> Tensor:
    resized = F.interpolate(x.permute(0, 3, 1, 2), like.shape[1:3], mode="bilinear")
    return resized.permute(0, 2, 3, 1)

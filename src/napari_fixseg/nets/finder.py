"""The network that finds every object like some examples.

The encoder knows nothing of the examples, so its features can describe them. That description steers the decoder,
which gives each pixel a logit and a flow along its object to the middle. A last part judges each object found. Nothing
looks at the whole image, so tiles agree with each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..features.contrast import Contrast
from ..features.window import Patch
from .grouping import Groups, group
from .unet import Conv, Residual

GIRTH = 18.0  # pixels: the image is zoomed until the examples have this size
MOST_ZOOM = 3.0
STRIDE = 16  # an input's sides are multiples of this
CODE = 128


class Likeness(NamedTuple):
    """What is looked for, with one row for each image of a batch."""

    code: Tensor
    features: list[Tensor]  # the examples' mean at each level but the finest; all zero without examples


class Answer(NamedTuple):
    logits: Tensor  # (N, rows, columns)
    flows: Tensor  # (N, 2, rows, columns), x then y; shorter than 1 where the way is in doubt
    groups: Groups  # at half the resolution
    scores: Tensor  # for each group, the log-odds that it is one whole object
    looks: Tensor  # for each group, its mean features in the encoder


def finder_input(patch: Patch, contrast: Contrast) -> np.ndarray:
    return np.concatenate([contrast(patch), ~patch.valid[None]])


class _Steered(nn.Module):
    """One level of the decoder."""

    def __init__(self, width: int, coarser: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarser, width, 1) if coarser else None
        self.compare, self.steer, self.mix = Conv(width, width, 1), nn.Linear(CODE, 2 * width), Residual(width)

    def forward(self, skip: Tensor, below: Tensor | None, code: Tensor, like: Tensor) -> Tensor:
        x = skip + self.compare((skip - like[..., None, None].to(skip.dtype)).abs())
        if self.narrow:
            x = x + functional.interpolate(self.narrow(below), scale_factor=2.0).to(x.dtype)
        gain, shift = self.steer(code)[..., None, None].chunk(2, 1)
        return self.mix(torch.addcmul(shift, x, 1 + gain))


class FinderNet(nn.Module):
    def __init__(self, widths: Sequence[int] = (32, 64, 128, 192), taught_girth: float = 0.0) -> None:
        """`taught_girth` is the size of the objects that it was taught to find without examples, in pixels."""
        super().__init__()
        self.widths, self.taught_girth = list(widths), float(taught_girth)
        fine, *coarse = widths
        self.stem = Conv(4, fine, 4, stride=2)
        self.down = nn.ModuleList(
            nn.Sequential(Conv(a, b, stride=2), *(Residual(b) for _ in range(1 + (level == 1))))
            for level, (a, b) in enumerate(pairwise(widths))
        )
        self.described = described = 2 * sum(widths) + 2 * sum(widths[:2]) + 2
        self.example = nn.Sequential(nn.Linear(described, 2 * CODE), nn.ReLU(), nn.Linear(2 * CODE, CODE))
        self.examples = nn.Sequential(nn.Linear(CODE + 1, CODE), nn.ReLU(), nn.Linear(CODE, CODE), nn.LayerNorm(CODE))
        self.up = nn.ModuleList(_Steered(a, b) for a, b in pairwise([*coarse, 0]))
        self.narrow, self.last = nn.Conv2d(coarse[0], fine, 1), Conv(fine, fine)
        self.maps = nn.Sequential(nn.Conv2d(fine, 12, 3, padding=1), nn.PixelShuffle(2))
        judged = 2 * coarse[0] + CODE + 8
        self.judge = nn.Sequential(nn.Linear(judged, 96), nn.ReLU(), nn.Linear(96, 48), nn.ReLU(), nn.Linear(48, 1))

    @property
    def config(self) -> dict[str, object]:
        return {"widths": self.widths, "taught_girth": self.taught_girth}

    def encode(self, images: Tensor) -> list[Tensor]:
        levels = [self.stem(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        return levels

    def describe(self, levels: list[Tensor], masks: Tensor) -> Tensor:
        """(N, E, D), of the (N, E, rows, columns) masks: what each is like inside, at its edge and round it."""
        inside = functional.avg_pool2d(masks.float(), 2)
        soft = functional.avg_pool2d(inside, 3, 1, 1)
        regions = torch.cat([inside, functional.avg_pool2d(soft, 5, 1, 2) * (1 - inside)], 1)
        rims = torch.cat([inside * (1 - soft), soft * (1 - inside)], 1)
        shape = torch.stack([inside.sum((2, 3)), rims[:, : masks.shape[1]].sum((2, 3))], 2).log1p() - 3
        bodies, edges = [], []
        for level, features in enumerate(levels):
            if level:
                regions, rims = functional.avg_pool2d(regions, 2), functional.avg_pool2d(rims, 2)
            body, ring = _pooled(features, regions).chunk(2, 1)
            bodies.append(body)
            edges += [ring, *(_pooled(features, rims).chunk(2, 1) if level < 2 else ())]
        return torch.cat([*bodies, *edges, shape], 2)

    def likeness(self, described: Tensor, given: Tensor) -> Likeness:
        """Of (N, E, D) descriptions, of which `given` says which count. With none, the main kind is looked for."""
        count = given.sum(1, keepdim=True).float()
        shares = (given / count.clamp(min=1))[..., None]
        code = self.examples(torch.cat([(self.example(described) * shares).sum(1), count.clamp(max=4).sqrt()], 1))
        return Likeness(code, self.bodies((described * shares).sum(1)))

    def bodies(self, described: Tensor) -> list[Tensor]:
        """The part of a description that is the mean features inside the mask, at each level but the finest."""
        return list(described[..., : sum(self.widths)].split(self.widths, -1))[1:]

    def forward(self, levels: list[Tensor], likeness: Likeness) -> Answer:
        x = None
        for up, skip, like in reversed(list(zip(self.up, levels[1:], likeness.features, strict=True))):
            x = up(skip, x, likeness.code, like)
        assert x is not None
        maps = self.maps(self.last(levels[0] + functional.interpolate(self.narrow(x), scale_factor=2.0).to(x.dtype)))
        maps = maps.float().contiguous()
        halved = functional.avg_pool2d(maps.detach(), 2)
        groups = group(halved[:, 0], halved[:, 1:])

        height, width = halved.shape[2:]
        image, row, col = groups.cells // (height * width), groups.cells // width % height, groups.cells % width
        coarse = (image * (height // 2) + row // 2) * (width // 2) + col // 2
        looks, opinions = (
            groups.mean(one.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, coarse))
            for one in (levels[1].detach(), x)
        )
        whose = groups.ends // (height * width)
        unlike = (looks - likeness.features[0].detach()[whose]).abs()
        judged = torch.cat([opinions, unlike, likeness.code[whose], _firmness(halved, groups)], 1)
        return Answer(maps[:, 0], maps[:, 1:], groups, self.judge(judged)[:, 0].float(), looks)


def _pooled(features: Tensor, weights: Tensor) -> Tensor:
    weights = weights.flatten(2) / (weights.sum((2, 3))[..., None] + 1e-6)
    return (weights.to(features.dtype) @ features.permute(0, 2, 3, 1).flatten(1, 2)).float()


def _firmness(maps: Tensor, groups: Groups) -> Tensor:
    """How sure the maps are within each group and along its outline, and how large and compact it is."""
    labels = groups.painted(maps[:, 0].shape)
    padded = functional.pad(labels, (1, 1, 1, 1))
    beside = torch.stack([padded[:, 2:, 1:-1], padded[:, :-2, 1:-1], padded[:, 1:-1, 2:], padded[:, 1:-1, :-2]], 3)
    beside = beside.flatten(0, 2)[groups.cells]
    foreign = beside != groups.owners[:, None] + 1
    edge, contact = foreign.any(1), (foreign & (beside > 0)).any(1)
    logit, *flow = maps.permute(1, 0, 2, 3).flatten(1)[:, groups.cells]
    doubt, weak = (-logit).sigmoid(), 1 - torch.hypot(*flow)
    values = [4 * doubt, 4 * weak, 8 * weak**2, 4 * contact * weak, groups.strays.clamp(max=3), edge, 4 * contact]
    return torch.cat([groups.mean(torch.stack(values, 1)), groups.areas[:, None].log() - 4], 1)

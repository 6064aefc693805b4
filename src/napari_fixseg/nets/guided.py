"""The guided CNN: appearance times motion, split by an external mask into foreground and background."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..features.guide import APPEARANCE, MOTION
from .clicks import ClickNet
from .unet import Conv, UNet

DILATIONS = (1, 2, 4, 8)


def dilated(widths: Sequence[int], dilations: Sequence[int] = DILATIONS) -> nn.Sequential:
    return nn.Sequential(*(Conv(a, b, dilation=d) for (a, b), d in zip(pairwise(widths), dilations, strict=True)))


class GuidedNet(nn.Module):
    """What both sizes share. Each gives two maps of logits: the object, and a seam along which it has become two."""

    config: dict[str, Any]
    paper: Any = None  # the settings of one that has the paper's size
    appearance: nn.Sequential
    motion: nn.Sequential
    foreground: nn.Sequential
    background: nn.Sequential

    def _unified(self, appearance: Any, motion: Any) -> Tensor:
        # The 1 keeps a still cell, whose motion features are nothing, from erasing the product.
        return self.appearance(appearance) * (1 + self.motion(motion))

    def _split(self, unified: Tensor, guide: Tensor) -> Tensor:
        inside = unified * functional.avg_pool2d(guide, guide.shape[2] // unified.shape[2]).to(unified.dtype)
        return torch.cat([self.foreground(inside), self.background(unified - inside)], 1)


class SmallNet(GuidedNet):
    """The one that ships, which is built on U-Nets."""

    def __init__(
        self, appearance: Sequence[int] = (32, 48, 96, 128), motion: Sequence[int] = (16, 16, 32), branch: int = 16
    ) -> None:
        super().__init__()
        self.config = {"appearance": list(appearance), "motion": list(motion), "branch": branch}
        width = appearance[0]
        self.appearance = nn.Sequential(UNet(APPEARANCE, appearance), nn.Conv2d(width, width, 1))
        self.motion = nn.Sequential(UNet(MOTION, motion), nn.Conv2d(motion[0], width, 1))
        self.foreground, self.background = (dilated([width] + 4 * [branch]) for _ in range(2))
        self.merge = Conv(2 * branch, width, dilation=2)
        self.decoder = nn.Sequential(Conv(width, width), nn.Conv2d(width, 8, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        appearance, motion = (part.contiguous(memory_format=torch.channels_last) for part in x.split(APPEARANCE, 1))
        unified = self._unified(appearance, motion)
        split = self._split(functional.avg_pool2d(unified, 2), x[:, 7:8])
        return self.decoder(unified + functional.interpolate(self.merge(split), scale_factor=2.0))

    @torch.no_grad()
    def start_from(self, clicks: ClickNet) -> None:
        """Begin with the outline network's encoder, which has learnt what objects look like."""
        weights = clicks.outline[0].state_dict()
        stem = weights["stem.conv.weight"]
        wider = stem.new_zeros(len(stem), APPEARANCE, *stem.shape[2:])
        shared = [0, 1, 2, 3, 6, 7]  # the image, its validity, neighbours and the rough mask
        wider[:, shared] = stem[:, shared]
        self.appearance[0].load_state_dict(weights | {"stem.conv.weight": wider})

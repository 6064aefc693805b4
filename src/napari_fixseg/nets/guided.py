"""The guided CNN: appearance times motion, split by an external mask into foreground and background."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..features.guide import APPEARANCE, MOTION
from .clicks import ClickNet
from .device import fast_half
from .paper import Detail, Paper, window_inputs
from .pspnet import PSPNet, motion_picture, resized
from .unet import Conv, UNet

DILATIONS = (1, 2, 4, 8)
NO_SEAM = -20.0
PAPER_PIXELS = 4 * 256**2  # that the paper configuration takes at once, however large the batch


def _dilated(widths: Sequence[int], dilations: Sequence[int] = DILATIONS) -> nn.Sequential:
    return nn.Sequential(*(Conv(a, b, dilation=d) for (a, b), d in zip(pairwise(widths), dilations, strict=True)))


class GuidedNet(nn.Module):
    """Gives two maps of logits: the object, and a seam along which it has become two.

    The `small` configuration is built on U-Nets. With `paper`, the fields of a `Paper`, it is built on PSPNets, sees
    only the image, the flow and the guide, and draws no seam.
    """

    def __init__(
        self,
        appearance: Sequence[int] = (32, 48, 96, 128),
        motion: Sequence[int] = (16, 16, 32),
        branch: int = 16,
        paper: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.paper = None if paper is None else Paper(**paper)
        self.config: dict[str, Any] = {"appearance": list(appearance), "motion": list(motion), "branch": branch}
        if self.paper:
            self.config = {"paper": asdict(self.paper)}
            self._build(self.paper)
            return
        width = appearance[0]
        self.appearance = nn.Sequential(UNet(APPEARANCE, appearance), nn.Conv2d(width, width, 1))
        self.motion = nn.Sequential(UNet(MOTION, motion), nn.Conv2d(motion[0], width, 1))
        self.foreground, self.background = (_dilated([width] + 4 * [branch]) for _ in range(2))
        self.merge = Conv(2 * branch, width, dilation=2)
        self.decoder = nn.Sequential(Conv(width, width), nn.Conv2d(width, 8, 3, padding=1), nn.PixelShuffle(2))

    def _build(self, paper: Paper) -> None:
        width, half, quarter = paper.width, paper.branch // 2, paper.branch // 4
        self.appearance = nn.Sequential(PSPNet(paper.appearance, width, paper.taps), nn.Conv2d(width, width, 1))
        motion = PSPNet(paper.motion, width, paper.motion_taps, halved=bool(paper.motion_taps))
        self.motion = nn.Sequential(motion, nn.Conv2d(width, width, 1))
        if paper.guidance != "NG1":
            self.foreground, self.background = (_dilated([width, *3 * [paper.branch], half]) for _ in range(2))
        self.decoder = _dilated([width if paper.guidance == "NG1" else 2 * half, half, quarter, quarter], (4, 2, 1))
        self.last = nn.Conv2d(quarter, 1, 3, padding=1)
        self.detail = Detail(quarter, paper.taps[0]) if paper.taps else None
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
        self.get_parameter("motion.1.weight").data *= 0.1  # at full size, it would scramble the signs of appearance

    @property
    def encoders(self) -> tuple[Any, Any]:
        return self.appearance[0], self.motion[0]

    @property
    def untrained(self) -> bool:
        return self.paper is not None and not self.get_buffer("decoder.0.norm.num_batches_tracked")

    def _unified(self, appearance: Any, motion: Any) -> Tensor:
        # The 1 keeps a still cell, whose motion features are nothing, from erasing the product.
        return self.appearance(appearance) * (1 + self.motion(motion))

    def _split(self, unified: Tensor, guide: Tensor) -> Tensor:
        inside = outside = unified
        if not self.paper or self.paper.guidance == "split":
            inside = unified * functional.avg_pool2d(guide, guide.shape[2] // unified.shape[2]).to(unified.dtype)
            outside = unified - inside
        return torch.cat([self.foreground(inside), self.background(outside)], 1)

    def forward(self, x: Tensor) -> Tensor:
        if self.paper:
            side, size = self.paper.side, x.shape[2]
            logits = []
            for some in x.split(max(1, PAPER_PIXELS // side**2)):
                rgb, flow, guide = (resized(one, (side, side)) for one in window_inputs(some))
                with torch.autocast("cpu", torch.bfloat16) if x.is_cpu and fast_half(x.device) else nullcontext():
                    logits.append(self.segment(rgb, flow * (side / size), guide).float())
            return functional.pad(resized(torch.cat(logits), (size, size)), (0, 0, 0, 0, 0, 1), value=NO_SEAM)
        appearance, motion = (part.contiguous(memory_format=torch.channels_last) for part in x.split(APPEARANCE, 1))
        unified = self._unified(appearance, motion)
        split = self._split(functional.avg_pool2d(unified, 2), x[:, 7:8])
        return self.decoder(unified + functional.interpolate(self.merge(split), scale_factor=2.0))

    def segment(self, rgb: Tensor, flow: Tensor, guide: Tensor) -> Tensor:
        """The paper configuration's logits for images whose sides are multiples of 32, at a lower resolution."""
        appearance, motion = self.encoders
        moving = motion_picture(flow, halved=bool(motion.taps))
        size = [side // 2 for side in rgb.shape[2:]]
        pictures = torch.cat([resized(rgb, size), resized(moving, size)], 1)
        return self.decode(appearance.stages(rgb), motion.stages(moving), pictures, guide)

    def decode(self, looks: Sequence[Tensor], moves: Sequence[Tensor], pictures: Tensor, guide: Tensor) -> Tensor:
        """All of `segment` that comes after the ResNets."""
        assert self.paper
        x = self._unified(looks, moves)
        x = self.decoder(x if self.paper.guidance == "NG1" else self._split(x, guide))
        return self.detail(self.last(x), x, looks[0], pictures) if self.detail else self.last(x)

    @torch.no_grad()
    def start_from(self, clicks: ClickNet) -> None:
        """Begin with the outline network's encoder, which has learnt what objects look like."""
        weights = clicks.outline[0].state_dict()
        stem = weights["stem.conv.weight"]
        wider = stem.new_zeros(len(stem), APPEARANCE, *stem.shape[2:])
        shared = [0, 1, 2, 3, 6, 7]  # the image, its validity, neighbours and the rough mask
        wider[:, shared] = stem[:, shared]
        self.appearance[0].load_state_dict(weights | {"stem.conv.weight": wider})

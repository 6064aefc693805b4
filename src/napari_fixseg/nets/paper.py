"""The guided network at the size of its paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .device import half_precision
from .guided import GuidedNet, dilated
from .pspnet import PSPNet, motion_picture, resized
from .unet import Conv

GUIDANCE = ("split", "NG1", "NG2")
MOST_SIDE = 1024
NO_SEAM = -20.0
PAPER_PIXELS = 4 * 256**2  # that are taken at once, however large the batch


@dataclass(frozen=True)
class Paper:
    """The defaults are those of section III-E."""

    appearance: Mapping[str, Any]  # the shapes of the two ResNets
    motion: Mapping[str, Any]
    width: int = 512  # of the unified representation
    branch: int = 256  # of the foreground and background layers; the decoder has a half, then a quarter of it
    guidance: str = "split"  # NG1 has no branches; in NG2 both get the whole representation
    side: int = 256  # pixels that an object's window is enlarged to
    # Not in the paper, and for machines without a GPU: see PSPNet and Detail.
    taps: Sequence[int] = ()
    motion_taps: Sequence[int] = ()

    def __post_init__(self) -> None:
        if self.guidance not in GUIDANCE:
            raise ValueError(f"guidance must be one of {', '.join(GUIDANCE)}, not {self.guidance!r}")
        if self.side not in range(64, MOST_SIDE + 1, 64):
            raise ValueError(f"side must be a multiple of 64, up to {MOST_SIDE}, not {self.side!r}")
        if self.branch % 32:  # some other widths get NaN gradients from torch's dilated bfloat16 convolution on a CPU
            raise ValueError(f"branch must be a multiple of 32, not {self.branch!r}")
        if {len(self.taps), len(self.motion_taps)} - {0, 4}:
            raise ValueError("taps must give four numbers of channels, one for each stage of the ResNet")
        if not all(isinstance(n, int) and n >= 4 for n in (self.width, self.branch, *self.taps, *self.motion_taps)):
            raise ValueError("width, branch and taps must be whole numbers, 4 or more")


def window_inputs(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """From a guide's channels, RGB with the usual contrast of a photograph, flow in cells, and the guide."""
    hue = torch.arange(3, device=x.device)[:, None, None] * (2 * torch.pi / 3)
    rgb = 0.45 + 0.35 * (x[:, :1] + x[:, 1:2] * hue.cos() + x[:, 2:3] * hue.sin())
    return rgb, x[:, 14:16].sinh(), x[:, 7:8]


class Detail(nn.Module):
    """Corrects logits at 1/8 resolution to ones at 1/2, from the ResNet's first stage and the pictures themselves."""

    def __init__(self, coarse: int, first_stage: int, width: int = 32) -> None:
        super().__init__()
        self.coarse, self.fine = nn.Conv2d(coarse + 1, width, 1), Conv(first_stage + 24, width, 1)
        self.layers = nn.Sequential(
            Conv(width, width, dilation=2), Conv(width, width), nn.Conv2d(width, 4, 3, padding=1), nn.PixelShuffle(2)
        )

    def forward(self, logits: Tensor, features: Tensor, first_stage: Tensor, pictures: Tensor) -> Tensor:
        fine = self.fine(torch.cat([first_stage, functional.pixel_unshuffle(4 * pictures - 2, 2)], 1))
        coarse = self.coarse(torch.cat([features, 2 * logits.tanh()], 1))
        correction: Tensor = self.layers(fine + resized(coarse, fine.shape[2:]))
        return resized(logits, correction.shape[2:]) + correction


class PaperNet(GuidedNet):
    """Built on PSPNets. It sees only the image, the flow and the guide, and draws no seam."""

    def __init__(self, paper: Mapping[str, Any]) -> None:
        """`paper` has the fields of a `Paper`."""
        super().__init__()
        self.paper = Paper(**paper)
        self.config = {"paper": asdict(self.paper)}
        self._build(self.paper)

    def _build(self, paper: Paper) -> None:
        width, half, quarter = paper.width, paper.branch // 2, paper.branch // 4
        self.appearance = nn.Sequential(PSPNet(paper.appearance, width, paper.taps), nn.Conv2d(width, width, 1))
        motion = PSPNet(paper.motion, width, paper.motion_taps, halved=bool(paper.motion_taps))
        self.motion = nn.Sequential(motion, nn.Conv2d(width, width, 1))
        if paper.guidance != "NG1":
            self.foreground, self.background = (dilated([width, *3 * [paper.branch], half]) for _ in range(2))
        self.decoder = dilated([width if paper.guidance == "NG1" else 2 * half, half, quarter, quarter], (4, 2, 1))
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
        return not self.get_buffer("decoder.0.norm.num_batches_tracked")

    def forward(self, x: Tensor) -> Tensor:
        side, size = self.paper.side, x.shape[2]
        logits = []
        for some in x.split(max(1, PAPER_PIXELS // side**2)):
            rgb, flow, guide = (resized(one, (side, side)) for one in window_inputs(some))
            with half_precision(x.device) if x.is_cpu else nullcontext():
                logits.append(self.segment(rgb, flow * (side / size), guide).float())
        return functional.pad(resized(torch.cat(logits), (size, size)), (0, 0, 0, 0, 0, 1), value=NO_SEAM)

    def segment(self, rgb: Tensor, flow: Tensor, guide: Tensor) -> Tensor:
        """The logits for images whose sides are multiples of 32, at a lower resolution."""
        appearance, motion = self.encoders
        moving = motion_picture(flow, halved=bool(motion.taps))
        size = [side // 2 for side in rgb.shape[2:]]
        pictures = torch.cat([resized(rgb, size), resized(moving, size)], 1)
        return self.decode(appearance.stages(rgb), motion.stages(moving), pictures, guide)

    def decode(self, looks: Sequence[Tensor], moves: Sequence[Tensor], pictures: Tensor, guide: Tensor) -> Tensor:
        """All of `segment` that comes after the ResNets."""
        x = self._unified(looks, moves)
        if self.paper.guidance == "split":
            x = self._split(x, guide)
        elif self.paper.guidance == "NG2":
            x = torch.cat([self.foreground(x), self.background(x)], 1)
        x = self.decoder(x)
        return self.detail(self.last(x), x, looks[0], pictures) if self.detail else self.last(x)

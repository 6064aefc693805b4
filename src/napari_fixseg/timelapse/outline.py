"""From the guided network's logits on a window to masks on a frame."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..features.guide import Guide
from ..features.masks import CroppedMask, components, iou, share_out, touching
from ..features.plane import Plane, Stack
from ..features.window import Window
from ..nets.clicks import sureness
from ..nets.guided import GuidedNet
from ..nets.guiding import Request, answer

SAME_OBJECT = 0.3  # IoU, under which two masks are of different things
SPECK = 0.25  # of the largest part, for an object that the user drew in one


@dataclass(frozen=True, eq=False)
class Attempt:
    """One object on one frame, on its window's grid."""

    window: Window
    guide: Guide
    logits: np.ndarray
    seam: np.ndarray

    @property
    def confidence(self) -> float:
        """How sharp the network's mask is, and how well it agrees with its guide."""
        return float(sureness(self.logits) ** 2 * np.sqrt(iou(self.logits > 0, self.guide.mask > 0.5)))


def attempt_all(
    net: GuidedNet,
    stack: Stack,
    frame: int,
    requests: Sequence[Request],
    labels: np.ndarray,
    in_one_part: Sequence[bool],
) -> list[Attempt]:
    """Run the network on the objects of a frame that already holds `labels`."""
    windows = [request.window for request in requests]
    answers = answer(net, stack, frame, requests, partial(_others, windows, labels if labels.any() else None))
    return [_attempt(window, *one, single) for window, one, single in zip(windows, answers, in_one_part, strict=True)]


def _attempt(window: Window, guide: Guide, logits: np.ndarray, in_one_part: bool) -> Attempt:
    """Without the parts that the guide does not reach, and without specks, which would grow into other objects."""
    own = np.where(guide.view.valid, logits[0], np.minimum(logits[0], 0))
    parts = components(own > 0)
    areas, guided = (np.bincount(parts.ravel(), weights) for weights in (None, guide.mask.ravel()))
    stray = (guided < 0.2 * areas) & (guided < guided[1:].max(initial=0))
    if in_one_part:
        stray |= areas < SPECK * areas[1:].max(initial=0)
    stray[0] = False
    return Attempt(window, guide, np.where(stray[parts], -own, own), logits[1])


def _others(windows: Sequence[Window], labels: np.ndarray | None, guides: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each window, where the other guides are and what the frame holds already."""
    found = []
    for window, guide, near in zip(windows, guides, touching([window.box for window in windows]), strict=True):
        others = (
            np.zeros_like(guide) if labels is None else window.cover(Plane(labels), len(guide), lambda ids: ids != 0)
        )
        for j in near:
            np.maximum(others, windows[j].regrid(guides[j], window, len(guide), fill=0), out=others)
        found.append(others)
    return found


def draw(attempts: Sequence[Attempt], image: Plane, labels: np.ndarray) -> list[CroppedMask]:
    """The masks at full resolution, clear of each other, of `labels`, and of pixels that are not finite."""
    pieces, claims = [], []
    for one in attempts:
        box = one.window.clipped(image.shape) or (slice(0, 1), slice(0, 1))
        claims.append(one.window.paste(one.logits, box, fill=-9.0))
        mask = (claims[-1] > 0) & (labels[box] == 0)
        if image.data.dtype.kind == "f":
            mask &= np.isfinite(image.read(*box)).all(0)
        pieces.append(CroppedMask(box, mask))
    return [CroppedMask.tight(*piece) for piece in share_out(pieces, claims)]

"""Improving the masks of one frame."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..features.guide import window_for
from ..features.masks import CroppedMask, components, deepest, iou, masks_of
from ..features.plane import Plane, Stack
from ..features.prompt import Estimate, Prompt
from ..features.window import resize, whole
from ..nets.clicks import SIZE, ClickNet
from ..nets.guided import GuidedNet
from ..nets.guiding import Request
from .outline import SAME_OBJECT, Attempt, attempt_all, draw

BATCH = 16
AGREEMENT, SECOND_SHARE = 0.6, 0.35  # from this IoU on, the outline network's opinion counts for this much


def refine_frame(
    stack: Stack, frame: int, given: np.ndarray, ids: Collection[int] | None, net: GuidedNet, clicks: ClickNet
) -> np.ndarray:
    pieces = {label: piece for label, piece in masks_of(given).items() if ids is None or label in ids}
    plane, beside = stack[frame], frame - 1 if frame else min(1, len(stack) - 1)
    labels = np.where(np.isin(given, list(pieces)), 0, given)
    requests = [Request(window_for(piece), piece, beside) for piece in pieces.values()]
    in_one_part = [components(piece.mask).max() == 1 for piece in pieces.values()]
    attempts = attempt_all(net, stack, frame, requests, labels, in_one_part)
    for start in range(0, len(attempts), BATCH):
        attempts[start : start + BATCH] = _with_second_opinion(attempts[start : start + BATCH], plane, clicks)
    better: dict[int, CroppedMask] = {}
    for label, (window, piece, *_), new in zip(pieces, requests, draw(attempts, plane, labels), strict=True):
        if iou(new.on(window.box), piece.on(window.box)) >= SAME_OBJECT:
            better[label] = new
        else:
            labels[piece.box][piece.mask] = label
    for label, (box, mask) in better.items():
        labels[box][mask & (labels[box] == 0)] = label
    return labels


def _with_second_opinion(attempts: list[Attempt], plane: Plane, clicks: ClickNet) -> list[Attempt]:
    """With no keyframe to follow, the network that knows outlines best has a say too."""
    priors = [Estimate(one.window, resize(one.logits, SIZE)) for one in attempts]
    cores = [
        window.to_image(deepest(CroppedMask(whole(logits.shape), logits > 0))[1], SIZE) for window, logits in priors
    ]
    opinions = clicks.window_logits([Prompt(plane, core[None]) for core in cores], priors).cpu().numpy()
    merged = []
    for one, opinion in zip(attempts, opinions, strict=True):
        second = resize(opinion, len(one.logits)).clip(-6, 6)
        share = SECOND_SHARE if iou(second > 0, one.logits > 0) > AGREEMENT else 0
        merged.append(replace(one, logits=one.logits + share * (second - one.logits)))
    return merged

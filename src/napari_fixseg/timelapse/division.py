"""Telling that one object has become two."""

from __future__ import annotations

import numpy as np

from ..features.guide import window_for
from ..features.masks import CroppedMask, components, deepest, iou, signed_distance
from ..features.plane import Plane
from ..features.prompt import Prompt
from ..features.window import within
from ..nets.clicks import ClickNet
from .outline import Attempt

Pair = tuple[CroppedMask, CroppedMask]

LEAST_SHARE = 0.25  # of the whole, for each daughter
MOST_UNLIKE = 0.5  # in standardised colour: daughters look alike, and parts of one thing often do not
HINT = -3.0  # a logit of the seam that is worth a second opinion
MOST_SHARED, LEAST_COVERED = 0.15, 0.65  # IoU of two clicks' objects with each other, and together with the whole


def halves(piece: CroppedMask, attempt: Attempt, image: Plane, clicks: ClickNet, grown: bool) -> Pair | None:
    """The two parts of like size and look that a gap or the guided network's seam leaves.

    That network is slow to part what the keyframe joins. So an object that has `grown`, or that shows a hint of a
    seam, is also clicked on at both ends. That costs too much to do for all.
    """
    seam = attempt.window.paste(attempt.seam, piece.box)
    first = _across_seam(piece.mask & (seam < 0))
    if first is None and (grown or seam[piece.mask].max() > HINT):
        first = by_clicks(piece, image, clicks)
    if first is None:
        return None
    one, other = piece.mask & first, piece.mask & ~first
    if min(one.sum(), other.sum()) < LEAST_SHARE * piece.area:
        return None
    pixels = np.stack([attempt.window.paste(channel, piece.box) for channel in attempt.guide.view.image])
    if np.linalg.norm(pixels[:, one].mean(1) - pixels[:, other].mean(1)) > MOST_UNLIKE:
        return None
    return CroppedMask.tight(piece.box, one), CroppedMask.tight(piece.box, other)


def with_sister(piece: CroppedMask, attempt: Attempt, image: Plane, clicks: ClickNet) -> CroppedMask | None:
    """The piece and a free object of like size in the rest of its guide, which the network has dropped as a leak."""
    window, guide = attempt.window, attempt.guide
    box = window.clipped(image.shape)
    assert box is not None
    own, taken = piece.on(box), window.paste(guide.others, box) > 0.5
    rest = (window.paste(guide.mask, box) > 0.5) & ~own & ~taken
    if not rest.any():
        return None
    estimate = clicks.estimate([Prompt(image, deepest(CroppedMask(box, rest))[1][None])])[0]
    sister = estimate.window.paste(estimate.logits, box, fill=-9.0) > 0
    if not 0.5 < (sister & ~taken).sum() / piece.area < 2 or rest[sister].mean() < LEAST_SHARE:
        return None
    # A cell that merely shrinks has a neighbour pressed against it.
    return CroppedMask.tight(box, own | (sister & ~taken)) if signed_distance(own)[sister].max() < -1 else None


def _across_seam(mask: np.ndarray) -> np.ndarray | None:
    parts = components(mask)
    areas = np.bincount(parts.ravel())[1:]
    if len(areas) < 2:
        return None
    second, first = np.argsort(areas, kind="stable")[-2:]
    if areas[second] < LEAST_SHARE * areas.sum():
        return None
    return np.asarray(signed_distance(parts == first + 1) >= signed_distance(parts == second + 1))


def by_clicks(piece: CroppedMask, image: Plane, clicks: ClickNet) -> np.ndarray | None:
    """The side of the piece's box that is one end's, if clicks on its two ends give two objects that fill it."""
    pixels = np.argwhere(piece.mask)
    centre = pixels.mean(0)
    axis = np.linalg.eigh((pixels - centre).T @ (pixels - centre))[1][:, -1]
    along = np.tensordot(axis, np.indices(piece.mask.shape) - centre[:, None, None], 1)
    low, high = np.quantile(along[piece.mask], (0.4, 0.6))
    ends = [deepest(CroppedMask(piece.box, piece.mask & end))[1] for end in (along <= low, along >= high)]
    estimates = clicks.estimate([Prompt(image, end[None]) for end in ends])
    box = window_for(piece).box
    one, other = (each.window.paste(each.logits, box, fill=-9.0) for each in estimates)
    if iou(one > 0, other > 0) > MOST_SHARED or iou((one > 0) | (other > 0), piece.on(box)) < LEAST_COVERED:
        return None
    return np.asarray(signed_distance(one > 0) >= signed_distance(other > 0))[within(piece.box, box)]

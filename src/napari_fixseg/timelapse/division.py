"""Telling that one object has become two."""

from __future__ import annotations

import numpy as np

from ..features.masks import Piece, components, signed_distance
from .outline import Attempt

LEAST_SHARE = 0.25  # of the whole, for each daughter
MOST_UNLIKE = 0.5  # in standardised colour: daughters look alike, and parts of one thing often do not


def halves(piece: Piece, attempt: Attempt) -> tuple[Piece, Piece] | None:
    """The two parts of like size and look that a gap or the network's seam leaves."""
    parts = components(piece.mask & (attempt.window.paste(attempt.seam, piece.box) < 0))
    areas = np.bincount(parts.ravel())[1:]
    if len(areas) < 2:
        return None
    second, first = np.argsort(areas, kind="stable")[-2:]
    if areas[second] < LEAST_SHARE * areas.sum():
        return None
    nearer = signed_distance(parts == first + 1) >= signed_distance(parts == second + 1)
    one, other = piece.mask & nearer, piece.mask & ~nearer
    pixels = np.stack([attempt.window.paste(channel, piece.box) for channel in attempt.guide.view.image])
    if np.linalg.norm(pixels[:, one].mean(1) - pixels[:, other].mean(1)) > MOST_UNLIKE:
        return None
    return Piece.tight(piece.box, one), Piece.tight(piece.box, other)

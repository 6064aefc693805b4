"""One object on its way from a keyframe."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from ..features.guide import Guide, Keyframe, cover, window_for
from ..features.masks import CroppedMask, components, signed_distance
from ..features.plane import Plane, Stack
from ..features.window import Window
from ..nets.guiding import Request
from .division import Pair
from .drift import Drift
from .outline import Attempt
from .plan import TrackSpan

PATIENCE = 2  # frames in a row that an object may be missing from, as when the camera drops one
LEAST_LIKENESS, LIKENESS_AFTER_GAP = 0.15, 0.5
FADED = 0.3  # of the keyframe's contrast: along z, the object has ended and only its blur is left


@dataclass(eq=False)
class Follower:
    span: TrackSpan
    key: Keyframe
    key_piece: CroppedMask
    key_contrast: float
    single: bool  # its keyframe is in one part
    frame: int  # the last on which it was found
    piece: CroppedMask
    split: Pair | None = None  # on the last frame, awaiting this frame's word
    missed: list[int] = field(default_factory=list)
    older_area: float = np.inf  # on the frame before the last

    @classmethod
    def start(cls, span: TrackSpan, piece: CroppedMask, stack: Stack) -> Follower:
        key, single = Keyframe(stack[span.start], piece), components(piece.mask).max() == 1
        return cls(span, key, piece, contrast(stack[span.start], piece), single, span.start, piece)

    def request(self, drift: Drift, frame: int) -> Request:
        window = window_for(self.piece)
        rows, cols = np.rint(drift.shift(self.piece, self.frame, frame)).astype(int)
        window = Window(window.top + int(rows), window.left + int(cols), window.side)
        return Request(window, self.piece, self.frame, self.key.like(window))

    def recognises(self, guide: Guide) -> bool:
        """Whether the place that the guide marks looks at all like the object did."""
        near = cv2.dilate((guide.mask > 0.5).view(np.uint8), np.ones((9, 9), np.uint8)).view(bool) & guide.view.valid
        if not near.any():
            return False
        if self.missed and (guide.others * guide.mask).sum() > 0.3 * guide.mask.sum():
            return False  # what looks like it is another object
        now, then = (cv2.blur(grey, (3, 3))[near] for grey in (guide.view.image[0], guide.earlier))
        if now.std() < 0.1 * guide.view.image[1:, near].std(1).max():
            return True  # channels that oppose each other leave no brightness to compare
        now, then = now - now.mean(), then - then.mean()
        likeness = now @ then / (np.sqrt((now @ now) * (then @ then)) + 1e-6)
        return bool(likeness > (LIKENESS_AFTER_GAP if self.missed else LEAST_LIKENESS))

    @property
    def least_area(self) -> float:
        """Less than this is a ghost, left where the object was."""
        return max(4, self.piece.area * (0.4 if self.missed else 0.1))

    def faded(self, plane: Plane, piece: CroppedMask) -> bool:
        return contrast(plane, piece) < FADED * self.key_contrast

    def found(self, frame: int, piece: CroppedMask) -> None:
        self.older_area = self.piece.area
        self.frame, self.piece, self.missed = frame, piece, []


def contrast(plane: Plane, piece: CroppedMask) -> float:
    """The strength of an object's outline, in the image's own units."""
    window = window_for(piece)
    pixels = window.sample(plane, 32).pixels
    steps = np.abs(np.gradient(pixels, axis=(1, 2))).sum((0, 1))
    return float(np.percentile(steps, 90))


def blended(attempt: Attempt, other: CroppedMask, share: float) -> Attempt:
    """An outline between the attempt's and another, which counts for `share`."""
    mask, size = attempt.logits > 0, len(attempt.logits)
    theirs = cover(attempt.window, other, size) > 0.5
    if not (mask & theirs).any():
        return attempt
    return replace(attempt, logits=(1 - share) * signed_distance(mask) + share * signed_distance(theirs))

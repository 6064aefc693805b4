"""What is looked for: the zoom, the contrast and the description that some examples, or the image itself, give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from ..features.contrast import Contrast
from ..features.masks import CroppedMask, filled, girth, iou, signed_distance
from ..features.plane import Plane
from ..features.window import Box, Window, corners
from ..features.zooming import warped, zoomed
from ..nets.finder import GIRTH, MOST_ZOOM, STRIDE, FinderNet, Likeness, finder_input
from ..nets.proposals import Examples, Proposals, propose, study, without_examples
from .contacts import contacts, joined

MOST_EXAMPLES = 16  # more add nothing to the description; of the rejected, the latest are used
LEAST_GIRTH, MOST_GIRTH = 2.5, 2000  # pixels
MOST_SIZE_RATIO = 25
SIDES = 128, 256  # the least and the most, of an example's zoomed window
HOLLOW = 1.1  # the area within an outline, over that of the mask
TRUST, MOST_GENEROSITY = 0.8, 2.0  # in how the examples are drawn; log-odds
CONTACT_MARGIN = 0.25
REJECTION = 3.0  # log-odds


@dataclass(frozen=True, eq=False)
class Kind:
    net: FinderNet
    zoom: float
    contrast: Contrast
    likeness: Likeness
    accepted: np.ndarray  # the examples' looks
    rejected: np.ndarray
    generosity: float = 0.0  # added to the logits, so that outlines lie as far out as the examples' do
    least_contact: float = -np.inf  # proposals that are parted less firmly are one object, as in the examples
    fit: float = 0.0  # how well and how surely the finder draws the examples themselves, from 0 to 1
    hollow: bool = False  # the examples have holes, so those in a find are not filled

    def look(self, image: Plane, box: Box) -> tuple[Proposals, np.ndarray]:
        """The objects in a box of the zoomed image, and their confidences."""
        found = propose(self.net, finder_input(zoomed(image, self.zoom, box), self.contrast), self.likeness)
        found = joined(found, self.least_contact) if self.least_contact > -np.inf else found
        scores = found.scores
        if len(self.accepted) and len(self.rejected):
            telling = np.abs(self.accepted.mean(0) - self.rejected.mean(0))  # how much each feature tells them apart
            good, bad = (cdist(found.looks, some, w=telling**2).min(1) for some in (self.accepted, self.rejected))
            # Slight unless it is far nearer to the rejected: true objects vary more than a few examples show.
            scores = scores - REJECTION * np.log((good + 1e-9) / (bad + 1e-9)).clip(0) ** 2
        return found._replace(logits=found.logits + self.generosity), expit(scores) * self.contrast.mix.any()

    def without(self, image: Plane, rejected: Sequence[CroppedMask]) -> Kind:
        """Less inclined to what is more like the rejected objects than like the examples."""
        if not rejected:
            return self
        return replace(
            self, rejected=_described(self.net, image, rejected[-MOST_EXAMPLES:], self.zoom, self.contrast).accepted
        )


def kind_of(net: FinderNet, image: Plane, examples: Sequence[CroppedMask]) -> Kind:
    step = max(1, len(examples) // (4 * MOST_EXAMPLES))
    sized = sorted(((girth(one.mask), one) for one in examples[::step]), key=lambda pair: pair[0])
    if sized[-1][0] < LEAST_GIRTH:
        raise ValueError(
            "The examples are only a few pixels each, too small to say what to find. Outline whole objects."
        )
    sized = [pair for pair in sized if pair[0] >= LEAST_GIRTH]  # the others are slips of the brush
    small, large = np.percentile([size for size, _ in sized], (10, 90), method="nearest")
    if large > MOST_SIZE_RATIO * small:
        raise ValueError(
            f"The examples differ too much in size to be one kind of object: from about {small:.0f} to {large:.0f} "
            "pixels across. Find one kind at a time."
        )
    if large > MOST_GIRTH:
        raise ValueError(f"The examples are about {large:.0f} pixels across, and the limit is {MOST_GIRTH}.")
    chosen = np.unique(np.linspace(0, len(sized) - 1, MOST_EXAMPLES).round().astype(int))
    size = np.exp(np.mean([np.log(sized[i][0]) for i in chosen]))
    return _described(net, image, [sized[i][1] for i in chosen], min(GIRTH / size, MOST_ZOOM))


def any_kind(net: FinderNet, zoom: float, contrast: Contrast) -> Kind:
    """What the network takes for the main kind of object, or was taught."""
    return Kind(net, zoom, contrast, without_examples(net), np.empty(0), np.empty(0))


def _described(
    net: FinderNet, image: Plane, examples: Sequence[CroppedMask], zoom: float, contrast: Contrast | None = None
) -> Kind:
    longest = zoom * max(max(one.mask.shape) for one in examples)
    side = int(np.clip(STRIDE * np.ceil(longest / STRIDE + 2), *SIDES))
    windows = [Window.centred((corners(one.box).mean(0) + 0.5) * zoom, side) for one in examples]
    patches = [zoomed(image, zoom, window.box) for window in windows]
    contrast = contrast or Contrast.of(patches)
    masks = []
    for one, window in zip(examples, windows, strict=True):
        corner = (np.array([window.top, window.left]) + 0.5) / zoom - 0.5 - (corners(one.box)[0] - 1)
        matrix = np.c_[np.eye(2) / zoom, corner[::-1]]
        masks.append(warped(np.pad(one.mask, 1).astype(np.float32), matrix, (side, side)) > 0.5)
    seen = study(net, [finder_input(patch, contrast) for patch in patches], masks)
    hollow = np.median([filled(one.mask).sum() / one.area for one in examples]) > HOLLOW
    return Kind(
        net,
        zoom,
        contrast,
        seen.likeness,
        seen.looks,
        rejected=np.empty(0),
        generosity=_generosity(seen, masks),
        least_contact=_least_contact(seen, masks),
        fit=_fit(seen, masks),
        hollow=bool(hollow),
    )


def _own(labels: np.ndarray, mask: np.ndarray) -> int:
    """The proposal that covers most of an example."""
    return int(np.bincount(labels[mask], minlength=2)[1:].argmax()) + 1


def _fit(seen: Examples, masks: Sequence[np.ndarray]) -> float:
    fits = []
    for mask, found in zip(masks, seen.found, strict=True):
        own = _own(found.labels, halved := mask[::2, ::2])
        fits.append(iou(found.labels == own, halved) * expit(found.scores[own - 1]) if len(found.scores) else 0)
    return float(np.mean(fits))


def _generosity(seen: Examples, masks: Sequence[np.ndarray]) -> float:
    """By how much the logits must rise for the finder to draw the examples as large as they are."""
    rises = []
    for mask, (logits, _, halved, *_) in zip(masks, seen.found, strict=True):
        if mask.any():
            labels = halved.repeat(2, 0).repeat(2, 1)
            near = (signed_distance(mask) > -3) & (mask | (labels == 0) | (labels == _own(labels, mask)))
            rises.append(np.sort(-logits[near])[min(mask.sum(), near.sum() - 1)])
    return TRUST * float(np.clip(rises or 0, -MOST_GENEROSITY, MOST_GENEROSITY).mean())


def _least_contact(seen: Examples, masks: Sequence[np.ndarray]) -> float:
    """Above the firmness with which the finder cuts the examples in pieces, if it does that to most of them."""
    firmest = []
    for mask, found in zip(masks, seen.found, strict=True):
        pairs, firmness = contacts(found)
        inside = np.bincount(found.labels.ravel(), mask[::2, ::2].ravel()) > 0.7 * np.bincount(found.labels.ravel())
        firmest.append(firmness[inside[pairs].all(1)].max(initial=-np.inf))
    return CONTACT_MARGIN + float(sorted(firmest)[(len(firmest) - 1) // 2])

"""Without examples: looking at an image at several zooms, to judge how large its objects are."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from ..features.contrast import Contrast
from ..features.edges import response
from ..features.masks import CroppedMask, girth, masks_of
from ..features.plane import Plane
from ..features.window import Box, corners
from ..features.zooming import zoomed
from ..nets.finder import GIRTH, MOST_ZOOM, STRIDE, FinderNet
from ..nets.proposals import Proposals
from ..settings import FIND_THRESHOLD
from .finishing import Finisher, image_box
from .kind import LEAST_GIRTH, MOST_GIRTH, Kind, any_kind, kind_of

SIDE = 224  # of each view, in zoomed pixels
OVERVIEW = 256
FIRST_ZOOM, LAST_ZOOM, ZOOM_STEP = 2.0, 0.04, 2.2
DOUBT = 100  # zoomed pixels of girth that count as wrong in every view, so that one lucky find does not win
SAME_SIZE = 1.33
GOOD_FIT = 0.7  # below this, the untaught finder cannot draw what was taught
OWN_EXAMPLES = 6
FAMILIAR = 1.15  # in favour of the size that was taught


class View(NamedTuple):
    """What the finder sees at one zoom."""

    kind: Kind
    box: Box
    found: Proposals
    girths: np.ndarray  # in zoomed pixels
    confidences: np.ndarray

    @property
    def clarity(self) -> float:
        """Its mean confidence. At the wrong zoom it finds parts or clumps, and doubts them."""
        weights = self.confidences * self.girths
        return float(weights @ self.confidences / (weights.sum() + DOUBT))


class Survey:
    def __init__(self, net: FinderNet, image: Plane) -> None:
        self.net, self.image = net, image
        self.scale = min(1, OVERVIEW / max(image.shape))
        rows, cols = (slice(0, int(np.ceil(n * self.scale))) for n in image.shape)
        overview = zoomed(image, self.scale, (rows, cols))
        self.detail = response(Contrast.of([overview])(overview)[:1], "step") ** 2 * overview.valid

    def view(self, zoom: float) -> View:
        box = self._busiest(zoom)
        kind = any_kind(self.net, zoom, Contrast.of([zoomed(self.image, zoom, box)]))
        found, confidences = kind.look(self.image, box)
        girths = np.array([2 * girth(one.mask) for one in masks_of(found.labels).values()])
        return View(kind, box, found, girths, confidences)

    def surest(self, view: View) -> list[CroppedMask]:
        """Some of the better half of a view's finds, on the image's own pixels."""
        ranked = np.argsort(-view.confidences)[: np.count_nonzero(view.confidences > FIND_THRESHOLD)]
        ranked, masks = ranked[: max(3, len(ranked) // 2)] + 1, masks_of(view.found.labels)
        finish, examples = Finisher(self.image, view.kind, view.box, view.found), []
        for label in ranked[:: len(ranked) // OWN_EXAMPLES + 1].tolist():
            if box := image_box(2 * corners(masks[label].box) + corners(view.box)[0], view.kind.zoom, self.image.shape):
                examples.append(CroppedMask.tight(box, finish(box)[0] == label))
        return [one for one in examples if one.area and LEAST_GIRTH <= girth(one.mask) <= MOST_GIRTH]

    def _busiest(self, zoom: float) -> Box:
        """The part of the zoomed image that has the most in it."""
        reach, shape = max(1, round(SIDE / zoom * self.scale)), np.multiply(self.image.shape, zoom)
        busy = cv2.blur(self.detail, (reach, reach), borderType=cv2.BORDER_CONSTANT)
        middle = (np.array(np.unravel_index(busy.argmax(), busy.shape)) + 0.5) / self.scale * zoom
        sides = np.clip(STRIDE * np.ceil(shape / STRIDE), 2 * STRIDE, SIDE)
        firsts = np.minimum(middle - sides / 2, shape - sides).clip(0)
        rows, cols = (slice(int(first), int(first) + int(side)) for first, side in zip(firsts, sides, strict=True))
        return rows, cols


def main_kind(net: FinderNet, untaught: FinderNet, image: Plane) -> Kind:
    """What `net` was taught, or else takes for the main kind. It may be `untaught` itself."""
    survey, zooms = Survey(net, image), [FIRST_ZOOM]
    familiar = min(GIRTH / net.taught_girth, MOST_ZOOM) if net.taught_girth else 0
    if familiar:  # the same ladder, with a rung there
        zooms = [familiar * ZOOM_STEP ** int(np.log(MOST_ZOOM / familiar) / np.log(ZOOM_STEP))]
    while zooms[-1] / ZOOM_STEP >= max(min(LAST_ZOOM, familiar / 2 or 1), SIDE / 3 / max(image.shape)):
        zooms.append(zooms[-1] / ZOOM_STEP)
    best = max(
        map(survey.view, zooms), key=lambda view: view.clarity * FAMILIAR ** np.isclose(view.kind.zoom, familiar)
    )
    if not (sure := best.confidences > FIND_THRESHOLD).any():
        return best.kind
    size = np.exp(np.average(np.log(best.girths[sure]), weights=best.confidences[sure])) / best.kind.zoom
    kind = replace(best.kind, zoom=min(GIRTH / size, MOST_ZOOM), accepted=best.found.looks[sure])
    if familiar and 1 / SAME_SIZE < kind.zoom / familiar < SAME_SIZE:
        return kind
    # An untaught finder does better with examples, even with its own. Teaching wears thin on objects of another size.
    if not (examples := survey.surest(survey.view(kind.zoom))):
        return kind
    steered = kind_of(untaught, image, examples)
    return kind if familiar and steered.fit < GOOD_FIT else steered

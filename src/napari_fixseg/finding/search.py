"""Searching an image of any size, a tile at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ..arrays.tiles import Tiles, regions
from ..features.masks import CroppedMask, filled, masks_of
from ..features.plane import Plane
from ..features.window import Box, whole
from ..nets.device import as_device
from ..nets.finder import STRIDE
from ..nets.model import as_model
from ..nets.proposals import Proposals
from ..progress import Progress
from .finishing import Finisher, image_box
from .kind import Kind, kind_of
from .survey import main_kind

TILE = 832  # zoomed pixels, as are the halos
HALOS = 96, 224, 480  # the next is tried while an object of the tile comes near the halo's end
CONTEXT = 32
BLOCK = 1024  # the image's own pixels; finds that lie this close are finished together
LEAST_CONFIDENCE = 0.1
LEAST_AREA = 4
MOST_TAKEN = 0.35  # of a find; past this, it is an object that is there already
TAKEN, REJECTED = 1, 2


class Find(NamedTuple):
    mask: CroppedMask
    confidence: float  # the chance that it is one whole object of the kind


def describe(
    image: Plane,
    examples: Sequence[CroppedMask] = (),
    rejected: Sequence[CroppedMask] = (),
    *,
    model: Any = None,
    device: Any = None,
) -> Kind:
    """What to look for, on this image or on other frames of its stack."""
    model, device = as_model(model), as_device(device)
    net = model.finder_on(device)
    untaught = as_model(None).finder_on(device) if model.finds_alone else net
    if not examples:
        return main_kind(net, untaught, image).without(image, rejected)
    # What was taught may not suit this image, and the examples can tell.
    kinds = (kind_of(one, image, examples) for one in dict.fromkeys([net, untaught]))
    return max(kinds, key=lambda kind: kind.fit).without(image, rejected)


def search(
    image: Plane,
    examples: Sequence[CroppedMask] = (),
    rejected: Sequence[CroppedMask] = (),
    *,
    kind: Kind | None = None,
    taken: Plane | None = None,
    edges: Plane | None = None,
    model: Any = None,
    device: Any = None,
    progress: Progress | None = None,
) -> Iterator[Find]:
    """Objects like the examples, or of a `kind`, down to a low confidence. None overlaps another.

    They keep off the examples and the labels in `taken`, and nothing that was rejected comes back. The edge map that
    finished them is written to `edges`.
    """
    kind = kind or describe(image, examples, rejected, model=model, device=device)
    if len(kind.contrast.middle) != image.channels:
        raise ValueError(
            f"The examples' image has {len(kind.contrast.middle)} channels, but this has {image.channels}."
        )
    claims = Tiles(image.shape, np.uint8)
    for claim, some in ((REJECTED, rejected), (TAKEN, examples)):
        for box, mask in some:
            claims[box] = np.where(mask, claim, claims[box])
    shape = [max(2 * STRIDE, STRIDE * int(np.ceil(n * kind.zoom / STRIDE))) for n in image.shape]
    cores = list(regions(shape, [n if n <= TILE + 2 * HALOS[0] else TILE for n in shape]))
    for done, (rows, cols) in enumerate(cores):
        if progress:
            progress(done, len(cores))
        tile, found, confidences, boxes = _whole_objects(image, kind, (rows, cols), whole(tuple(shape)))
        finish = Finisher(image, kind, tile, found)
        for box, wanted in _blocks(boxes, kind.zoom, image.shape):
            labels, strength, valid = finish(box)
            claimed = np.where(valid, claims[box], TAKEN)
            if taken:
                claimed[taken.read(*box)[0] != 0] = TAKEN
            masks, finds = masks_of(labels), []
            for label in sorted(wanted & masks.keys(), key=lambda label: -confidences[label - 1]):
                inner, mask = masks[label]
                if (free := _claim(mask, claimed[inner], kind.hollow)) is not None:
                    finds.append(Find(CroppedMask.tight(inner, free).placed(box), float(confidences[label - 1])))
            claims[box] = claimed
            if edges:
                edges.data[edges.index(*box)] = np.maximum(edges.read(*box)[0], strength)
            yield from finds
    if progress:
        progress(len(cores), len(cores))


def _whole_objects(
    image: Plane, kind: Kind, core: Box, everything: Box
) -> tuple[Box, Proposals, np.ndarray, dict[int, np.ndarray]]:
    """A tile that shows the whole of each object that meets the core, with its proposals and their confidences.

    Last come those objects' first and past-the-last corners in the zoomed image, by label.
    """
    for halo in HALOS:
        tile = _grown(core, halo, everything)
        found, confidences = kind.look(image, tile)
        spans = np.array([_span(box) for box in ndimage.find_objects(found.labels)], int).reshape(-1, 2, 2)
        spans = 2 * spans + _span(tile)[0]
        meets = (spans[:, 0] < _span(core)[1]).all(1) & (spans[:, 1] > _span(core)[0]).all(1)
        wanted = np.flatnonzero(meets & (confidences >= LEAST_CONFIDENCE))
        first, last = _span(_grown(core, halo - CONTEXT, everything))
        if (spans[wanted, 0] >= first).all() and (spans[wanted, 1] <= last).all():
            break
    return tile, found, confidences, {i + 1: spans[i] for i in wanted.tolist()}


def _span(box: Box) -> np.ndarray:
    return np.array([[side.start for side in box], [side.stop for side in box]])


def _grown(box: Box, by: int, limit: Box) -> Box:
    rows, cols = (slice(max(a.start - by, b.start), min(a.stop + by, b.stop)) for a, b in zip(box, limit, strict=True))
    return rows, cols


def _blocks(spans: dict[int, np.ndarray], zoom: float, shape: tuple[int, int]) -> Iterator[tuple[Box, set[int]]]:
    """Boxes of the image that hold a few of the objects each, so that large objects need no huge arrays."""
    blocks: dict[tuple[int, ...], set[int]] = {}
    for label, span in spans.items():
        blocks.setdefault(tuple(span[0] // (zoom * BLOCK)), set()).add(label)
    for labels in blocks.values():
        if box := image_box(np.concatenate([spans[label] for label in labels]), zoom, shape):
            yield box, labels


def _claim(mask: np.ndarray, claims: np.ndarray, hollow: bool) -> np.ndarray | None:
    """The free part of a proposal's largest piece, unless it is an object that is there already."""
    mask = filled(mask) & mask if hollow else filled(mask)
    free = mask & (claims != TAKEN)
    if np.count_nonzero(claims[mask]) > MOST_TAKEN * np.count_nonzero(mask) or np.count_nonzero(free) < LEAST_AREA:
        return None
    claims[free] = TAKEN
    return free

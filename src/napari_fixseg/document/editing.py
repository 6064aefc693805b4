"""What the user does by hand: points, clicks, strokes, and removing an object."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

import numpy as np

from ..arrays import CHUNK
from ..features.masks import CroppedMask, deepest
from ..features.window import Window, corners, union
from .layout import Index
from .segmentation import NOTHING, REACH, Origin, Record, Segmentation
from .state import Document, Points

NEAR = 1024  # the side of the square round a click in which the nearest object is looked for


class Click(Enum):
    """What a click means."""

    NEW = "New object"
    SAME = "This object"
    BACKGROUND = "Background"
    REMOVE = "Remove"


def use_labels(document: Document, labels: Segmentation) -> None:
    """Make these the labels that the points belong to. Ids from other labels could mean other objects here."""
    if document.attach(labels) is not document.labels:
        with document.history.action("Choose labels", document.history.last):
            if document.labels is not None and labels.highest():
                document.assign(document, points=document.points.unnumbered())
            document.assign(document, labels=labels)


def set_points(document: Document, points: Points, *, erase: bool = False, name: str = "Points") -> None:
    """Replace the points. With `erase`, a cut goes with its object's last point."""
    if points.coordinates.shape != (len(points), len(document.layout.spatial)):
        count = len(document.layout.spatial)
        raise ValueError(
            f"The points on '{document.name}' must have shape (N, {count}), not {points.coordinates.shape}."
        )
    if not np.isfinite(points.coordinates).all():
        raise ValueError("A point's coordinates are not finite.")
    before, labels = document.points, document.labels
    if points.equals(before):
        return
    with document.history.action(name):
        document.assign(document, points=points)
        if labels is None:
            return
        for index, place, label in _each(document, difference(points, before)):
            if not label and (under := labels.label_at(index, place)):
                _anchor(document, labels, index, under, place, only_computed=True)
        for index, place, label in _each(document, difference(before, points)) if erase else ():
            if label > 0 and label not in document.points.ids[document.points_on(index)]:
                record, mask = labels.lookup(index, label, place)
                if record.cut:
                    kept = record.cut.added.on(mask.box)
                    document.write(labels, index, CroppedMask(mask.box, mask.mask & ~kept), 0)
                    _hand_over(document, labels, index, label, CroppedMask.tight(mask.box, mask.mask & kept))


def difference(points: Points, others: Points) -> Points:
    """Those that are not among the others."""
    shared = min(len(points), len(others))
    same = (points.coordinates[:shared] == others.coordinates[:shared]).all(1) & (
        points.ids[:shared] == others.ids[:shared]
    )
    start = shared if same.all() else int(same.argmin())  # most edits leave the earlier points alone
    mine, theirs = (np.column_stack([one.coordinates[start:], one.ids[start:]]).copy() for one in (points, others))
    kind = np.dtype((np.void, mine.shape[1] * mine.itemsize))
    return points[start:][~np.isin(mine.view(kind).ravel(), theirs.view(kind).ravel())]


def _each(document: Document, points: Points) -> Iterator[tuple[Index, np.ndarray, int]]:
    planes, places = document.layout.locate(points.coordinates)
    for plane, place, label, inside in zip(
        planes, places, points.ids, document.layout.holds(points.coordinates), strict=True
    ):
        if inside:
            yield tuple(plane.tolist()), place, int(label)


def number_points(document: Document) -> None:
    """Give each object that has no id that of the label under it, if no point has claimed that, or else a new one.

    A click on a find is not a claim: it splits the find, as it would an object that had been clicked.
    """
    labels, pending = document.labels, document.points[document.points.ids < 0]
    if labels is None or not len(pending):
        return
    with document.history.action("Points", document.history.last):
        numbers: dict[int, int] = {}
        claimed = set[tuple[Index, int]]()
        for index, place, label in _each(document, pending):
            if label in numbers:
                continue
            under = labels.label_at(index, place)
            if under and labels.lookup(index, under, place)[0].found:
                _anchor(document, labels, index, under, place)
            free = (
                under and (index, under) not in claimed and under not in document.points.ids[document.points_on(index)]
            )
            numbers[label] = under if free else 0
            claimed.add((index, under))
        new = [label for label, number in numbers.items() if not number]
        numbers |= dict(zip(new, document.allocate(labels, len(new)), strict=True))
        ids = document.points.ids.copy()
        ids[ids < 0] = [numbers.get(label, label) for label in ids[ids < 0].tolist()]
        document.assign(document, points=Points(document.points.coordinates, ids))


def click(document: Document, coordinates: Any, kind: Click = Click.NEW, label: int | None = None) -> None:
    """Add a point, or remove the object there.

    A point for `Click.SAME` goes to `label`, or by default to the nearest object on its plane. So it does if `label`
    has a mask on this plane but no point, since that mask would be taken away and put here.
    """
    coordinates, labels = np.asarray(coordinates, float), document.labels
    if not document.layout.holds(coordinates):
        raise ValueError("That click was beside the image, so it made no point.")
    ((index, place, _),) = _each(document, Points(coordinates[None], np.zeros(1, int)))
    under = labels.label_at(index, place) if labels else 0
    if kind is Click.REMOVE:
        if labels is None or not under:
            raise ValueError("There is no object under that click to remove.")
        remove_object(document, labels, index, under, place)
        return
    with document.history.action("Point"):
        if kind is Click.SAME:
            label = _meant(document, index, place, label)
        ids = {Click.NEW: None, Click.SAME: label, Click.BACKGROUND: 0}[kind]
        if labels and (corrected := under if kind is Click.BACKGROUND else ids):
            _anchor(document, labels, index, corrected, place)
        document.assign(document, points=document.points.plus(coordinates, ids))


def _meant(document: Document, index: Index, place: np.ndarray, label: int | None) -> int | None:
    points = document.points[document.points_on(index) & (document.points.ids != 0)]
    owners, spots = points.ids, document.layout.locate(points.coordinates)[1]
    if label in owners:
        return label
    if document.labels and (box := Window.centred(place, NEAR).clipped(document.layout.plane_shape)):
        seen = document.labels.read(index, box)
        owners, spots = np.append(seen[seen > 0], owners), np.vstack([np.argwhere(seen > 0) + corners(box)[0], spots])
    if not len(owners) or (label is not None and label not in owners):
        return label
    return int(owners[np.hypot(*(spots - place).T).argmin()])


def _anchor(
    document: Document, labels: Segmentation, index: Index, label: int, place: np.ndarray, only_computed: bool = False
) -> None:
    """A mask that has no point gets one, far from a new point, which alone would decide what becomes of it."""
    if label < 0 or label in document.points.ids[document.points_on(index)]:
        return
    record, (box, mask) = labels.lookup(index, label, place)
    if mask.any() and not (only_computed and record.is_users):
        rows, cols = np.ogrid[box]
        away = np.hypot(rows - place[0], cols - place[1])
        far = deepest(CroppedMask(box, mask & (away >= np.median(away[mask]))))[1]
        document.assign(document, points=document.points.plus(document.layout.coordinates(index, far), label))


def remove_object(document: Document, labels: Segmentation, index: Index, label: int, near: Any = None) -> None:
    """Take an object off one plane, with its points. A find is remembered as wrong."""
    with document.history.action("Remove"):
        record, mask = labels.lookup(index, label, near)
        document.write(labels, index, mask, 0)
        _hand_over(document, labels, index, label, NOTHING, record)


def _hand_over(
    document: Document, labels: Segmentation, index: Index, label: int, left: CroppedMask, was: Record | None = None
) -> None:
    """Make what is left of an object the user's. If nothing is, its points go too."""
    record: Record | None = Record(Origin.USER).showing(left)
    if not left.area:
        if labels is document.labels and (own := document.points_on(index) & (document.points.ids == label)).any():
            document.assign(document, points=document.points[~own])
        others = (records.get(label) for at, records in labels.records.items() if at != index)
        if was and was.found:
            record = Record(Origin.REJECTED, found=was.found)
        elif not any(one and one.origin in (Origin.PROPAGATION, Origin.REFINEMENT) for one in others):
            record = None  # "absent here" means something only on a track
    document.record(labels, index, {label: record})


def paint(document: Document, labels: Segmentation, pixels: Sequence[Any], values: Any) -> None:
    """A stroke of the brush, the eraser or the bucket. `pixels` has an array of indices for each axis of the labels."""
    layout, pixels = document.layout, [np.ravel(axis) for axis in np.broadcast_arrays(*pixels)]
    values, axes = np.broadcast_to(values, pixels[0].shape), layout.axes_in(labels.data)
    if not len(values):
        return
    *planes, rows, cols = (pixels[axes.index(axis)] for axis in (*layout.leading, layout.row_axis, layout.col_axis))
    tiles = np.ravel_multi_index([*planes, rows // CHUNK, cols // CHUNK], (*layout.counts, *layout.plane_shape))
    order = np.argsort(tiles, kind="stable")
    with document.history.action("Paint"):
        if labels.data.dtype.itemsize < 8:
            document.make_room(labels, int(values.max()))
        for some in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1):
            top, left = rows[some].min(), cols[some].min()
            box = slice(int(top), int(rows[some].max()) + 1), slice(int(left), int(cols[some].max()) + 1)
            index = tuple(int(axis[some[0]]) for axis in planes)
            old = labels.read(index, box).copy()
            new = old.copy()
            new[rows[some] - top, cols[some] - left] = values[some]
            _paint_box(document, labels, index, CroppedMask(box, old != new), old, new)


def _paint_box(
    document: Document, labels: Segmentation, index: Index, stroke: CroppedMask, old: np.ndarray, new: np.ndarray
) -> None:
    touched = {*np.unique(old[stroke.mask]).tolist(), *np.unique(new[stroke.mask]).tolist()} - {0}
    before = {label: labels.lookup(index, label)[0] for label in touched & labels.records.get(index, {}).keys()}
    document.write(labels, index, stroke, new)
    if labels is document.labels:  # a point that the stroke contradicts would undo it at the next cut
        points, under = document.points, document.points_on(index, stroke.box)
        at = tuple((document.layout.locate(points.coordinates[under])[1] - corners(stroke.box)[0]).astype(int).T)
        under[under] = stroke.mask[at] & (new[at] != points.ids[under]) & (points.ids[under] >= 0)
        if under.any():
            document.assign(document, points=points[~under])
    for label, record in before.items():
        near = union(stroke.box, record.box) if record.checksum else stroke.box
        if np.ptp(corners(near), axis=0).max() > REACH:  # too spread out to keep a record of
            document.record(labels, index, {label: None})
        elif (mask := labels.mask(index, label, near)).area and (cut := record.cut):
            box = union(mask.box, near, *(one.box for one in (cut.added, cut.erased) if one.area))
            now, changed = mask.on(box), stroke.on(box)
            gained, lost = changed & now, changed & CroppedMask(stroke.box, old == label).on(box)
            added, erased = (cut.added.on(box) | gained) & now, (cut.erased.on(box) | lost) & ~now
            cut = cut._replace(added=CroppedMask.tight(box, added), erased=CroppedMask.tight(box, erased))
            document.record(labels, index, {label: record.showing(mask)._replace(cut=cut)})
        else:
            _hand_over(document, labels, index, label, mask, record)

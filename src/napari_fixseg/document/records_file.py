"""A segmentation's records as the plain arrays of a project, and back. Version 1 had other arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from ..features.masks import CroppedMask
from ..features.window import Box, Window
from ..io.project import Overlay
from .segmentation import CutRecord, Origin, Record, Segmentation
from .stacks import take_tables


def _sides(box: Box) -> list[int]:
    return [int(n) for n in (box[0].start, box[1].start, box[0].stop - box[0].start, box[1].stop - box[1].start)]


def _box(top: int, left: int, height: int, width: int) -> Box:
    return slice(top, top + height), slice(left, left + width)


def pack(labels: Segmentation) -> dict[str, np.ndarray]:
    """`records` and `reals` have a row for each object. Cuts, masks and edge maps follow in the same order."""
    records, reals, cuts, masks, edges = [], [], [], list[CroppedMask](), [np.empty(0, np.uint8)]
    for index, own in sorted(labels.records.items()):
        for label, one in sorted(own.items()):
            flags = (one.cut is not None, one.found is not None)
            records.append(
                (*index, label, one.origin, *_sides(one.box), one.checksum, one.inputs_hash, one.axis, *flags)
            )
            reals.append((*one.centre, one.confidence))
            if cut := one.cut:
                cuts.append(
                    (
                        cut.points_hash,
                        cut.context_hash,
                        cut.window.top,
                        cut.window.left,
                        cut.window.side,
                        len(cut.edges),
                    )
                )
                masks += [cut.added, cut.erased]
                edges.append(cut.edges.ravel())
            masks += [one.found] if one.found else []
    whole = {
        "records": records,
        "cuts": cuts,
        "boxes": [_sides(mask.box) for mask in masks],
        "parents": sorted(labels.parents.items()),
        "complete": [(*index, *_sides(box)) for index, box in labels.complete],
        "allocated": labels.allocated,
    }
    bits = np.concatenate([np.empty(0, np.uint8), *(np.packbits(mask.mask) for mask in masks)])
    more = {"reals": np.array(reals, float), "masks": bits, "edges": np.concatenate(edges)}
    return {name: np.array(rows, np.int64) for name, rows in whole.items()} | more


def _masks(boxes: np.ndarray, bits: np.ndarray) -> Iterator[CroppedMask]:
    for top, left, *shape in boxes.reshape(-1, 4).tolist():
        own, bits = np.split(bits, [-(-prod(shape) // 8)])
        yield CroppedMask(_box(top, left, *shape), np.unpackbits(own)[: prod(shape)].reshape(shape).view(bool))


def _cuts(rows: Sequence[Any], edges: np.ndarray) -> Iterator[CutRecord]:
    for points, context, top, left, side, size in rows:
        grid, edges = np.split(edges, [size * size])
        yield CutRecord(points, context, Window(top, left, side), grid.reshape(size, size))


def unpack(labels: Segmentation, overlay: Overlay, moved: Mapping[int, int]) -> None:
    """Fill labels that are not attached yet. `moved` says where each of the project's stack axes now is."""
    arrays = overlay.objects
    if "records" not in arrays:
        _migrate(labels, overlay)
        return
    masks, cuts = _masks(arrays["boxes"], arrays["masks"]), _cuts(arrays["cuts"].tolist(), arrays["edges"])
    records: dict[Any, dict[int, Record]] = {}
    for row, (y, x, confidence) in zip(arrays["records"].tolist(), arrays["reals"].tolist(), strict=True):
        *index, label, origin, top, left, height, width, checksum, inputs_hash, axis, is_cut, is_found = row
        cut = next(cuts)._replace(added=next(masks), erased=next(masks)) if is_cut else None
        box, found = _box(top, left, height, width), next(masks) if is_found else None
        record = Record(Origin(origin), box, checksum, (y, x), confidence, inputs_hash, moved.get(axis, -1), cut, found)
        records.setdefault(tuple(index), {})[label] = record
    labels.records.update(records)
    labels.parents, labels.allocated = dict(arrays["parents"].tolist()), int(arrays["allocated"])
    labels.complete = tuple((tuple(row[:-4]), _box(*row[-4:])) for row in arrays["complete"].tolist())


def _migrate(labels: Segmentation, overlay: Overlay) -> None:
    """Version 1 has the tables, the checksums of computed masks, and three masks for each object that had points."""
    arrays, records = overlay.objects, dict[Any, dict[int, Record]]()
    if overlay.tables and labels.layout.frame_axis is not None:
        take_tables(labels, overlay.tables, labels.layout.frame_axis)
    records.update((index, dict(own)) for index, own in labels.records.items())
    computed: dict[Any, set[tuple[int, int]]] = {}
    for *index, label, checksum in arrays["computed"].tolist() if arrays else ():
        if label not in records.get(tuple(index), ()):
            computed.setdefault(tuple(index), set()).add((label, checksum))
    for at, own in computed.items():  # those in no table came from Refine
        refined = {label: mask for label, mask in labels.masks(at).items() if (label, mask.checksum) in own}
        records.setdefault(at, {}).update({k: Record(Origin.REFINEMENT).showing(mask) for k, mask in refined.items()})
    if arrays:
        rows, masks = arrays["objects"].tolist(), _masks(arrays["boxes"], arrays["masks"])
        for row, cut in zip(rows, _cuts([row[-6:] for row in rows], arrays["edges"]), strict=True):
            (*index, label), mask, added, erased = row[:-6], next(masks), next(masks), next(masks)
            if cut.points_hash >= 0 and cut.edges.size and mask.area:
                now = labels.mask(tuple(index), label, mask.box)
                record = Record(Origin.CUT, cut=cut._replace(added=added, erased=erased)).showing(now)
                records.setdefault(tuple(index), {})[label] = record
    labels.records.update(records)

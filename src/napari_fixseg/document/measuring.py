"""The table of a document's labels, in the units of its picture."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..arrays.lazy import LazyArray, arranged
from ..io.picture import Picture
from ..io.units import factor
from ..measuring import api
from ..progress import Progress
from ..timelapse.tracks import Row, Tracks, as_table
from .segmentation import Segmentation


def measure(
    labels: Segmentation, *, intensities: bool = True, progress: Progress | None = None, **calibration: Any
) -> pd.DataFrame:
    """`calibration` has any of `spacing`, `unit`, `interval` and `time_unit`, in place of the picture's."""
    layout, image = labels.layout, labels.layout.picture.squeezed()
    masks = layout.picture.overlaid(layout.without_channels(labels.data)).squeezed()
    options, axes = _calibration(masks, calibration), layout.picture.with_roles().axes
    table = tracks_table(labels, axes.index("T") if "T" in axes else None, {})
    if intensities:
        names = image.channel_names if len(set(image.channel_names)) == len(image.channel_names) else ()
        options["image"] = _in_order(image)
        options |= {} if image.channel_axis is None else {"channel_axis": -1, "channel_names": names or None}
    given = _in_order(masks) if table is None else Tracks(_in_order(masks), table)
    return api.measure(given, along_z="Z" in masks.axes, progress=progress, **options)


def tracks_table(
    labels: Segmentation, time_axis: int | None, fixed: Mapping[int, int], progress: Progress | None = None
) -> pd.DataFrame | None:
    """Each object's mother and confidence on the planes at `fixed` positions, or None if no object was computed."""
    if not labels.parents and all(one.is_users for own in labels.records.values() for one in own.values()):
        return None
    unchanged = isinstance(labels.data, LazyArray) and labels.log is None  # no script can write to a file's own
    rows, planes = [], list(labels.layout.planes())
    for done, index in enumerate(planes, 1):
        at: dict[int | None, int] = dict(zip(labels.layout.leading, index, strict=True))
        if not fixed.items() <= at.items():
            continue
        records = labels.records.get(index, {})
        for label, found in (records if unchanged else labels.masks(index)).items():
            intact = label in records and records[label].checksum == found.checksum  # or it is the user's
            confidence, parent = records[label].confidence if intact else 1.0, labels.parents.get(label, 0)
            rows.append(Row(at.get(time_axis, 0), label, False, parent, confidence, lost=not found.checksum))
        if progress:
            progress(done, len(planes))
    return as_table(rows)


def _calibration(labels: Picture, given: dict[str, Any]) -> dict[str, Any]:
    """A step that is given does not take the file's unit, which may be another."""
    steps, space, found = labels.steps, [axis for axis in "ZYX" if axis in labels.axes], dict[str, Any]()
    if "spacing" in given and len(given["spacing"]) not in (1, len(space)):
        raise ValueError(f"The spacing has {len(given['spacing'])} steps, but the objects have {len(space)} axes.")
    if not given.keys() & {"spacing", "unit"} and steps.keys() >= set(space):
        to = found["unit"] = steps["X"][1]
        found["spacing"] = [
            step if unit == to else step * factor("X", unit, to) for step, unit in map(steps.__getitem__, space)
        ]
    if not given.keys() & {"interval", "time_unit"} and "T" in steps:
        found["interval"], found["time_unit"] = steps["T"]
    return found | given


def _in_order(picture: Picture) -> Any:
    """Its pixels as TZYX, with any channels last."""
    return arranged(picture.data, sorted(range(len(picture.axes)), key=lambda i: "TZYXCS".index(picture.axes[i])))

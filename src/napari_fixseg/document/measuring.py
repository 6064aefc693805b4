"""The table of a document's labels, in the units of its picture."""

from __future__ import annotations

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
    options, rows = _calibration(masks, calibration), _rows(labels)
    if intensities:
        names = image.channel_names if len(set(image.channel_names)) == len(image.channel_names) else ()
        options["image"] = _in_order(image)
        options |= {} if image.channel_axis is None else {"channel_axis": -1, "channel_names": names or None}
    given = Tracks(_in_order(masks), as_table(rows)) if rows else _in_order(masks)
    return api.measure(given, along_z="Z" in masks.axes, progress=progress, **options)


def _rows(labels: Segmentation) -> list[Row]:
    """Each object's mother and confidence, if any was computed. A mask that a script has changed is the user's."""
    if not labels.parents and all(one.is_users for own in labels.records.values() for one in own.values()):
        return []
    layout, rows = labels.layout, []
    unchanged = isinstance(labels.data, LazyArray) and labels.log is None  # no script can write to a file's own
    letters = layout.picture.with_roles().axes
    for index in layout.planes():
        frame = sum(i for i, axis in zip(index, layout.leading, strict=True) if letters[axis] == "T")
        records = labels.records.get(index, {})
        found = records if unchanged else labels.masks(index)
        for label, checksum in ((label, one.checksum) for label, one in found.items() if one.checksum):
            confidence = records[label].confidence if label in records and records[label].checksum == checksum else 1.0
            rows.append(Row(frame, label, False, labels.parents.get(label, 0), confidence))
    return rows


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

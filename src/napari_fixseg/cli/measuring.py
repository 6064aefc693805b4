"""`measure`."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..arrays.lazy import arranged, lazily
from ..files import check_target
from ..io.picture import Picture
from ..io.tables import save_table
from ..io.units import factor
from ..measuring.api import measure as measure_arrays
from ..timelapse.tracks import Tracks
from .context import Context


def _calibration(labels: Picture, given: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `measure`. A step that is given does not take the file's unit, which may be another."""
    steps = dict(zip(labels.axes, zip(labels.scale, labels.units, strict=True), strict=True))
    space, found = [steps[letter] for letter in "ZYX" if letter in steps], dict[str, Any]()
    if "spacing" in given and len(given["spacing"]) not in (1, len(space)):
        raise ValueError(f"--spacing has {len(given['spacing'])} steps, but the objects have {len(space)} axes.")
    if "spacing" not in given and "unit" not in given and all(unit for _, unit in space):
        to = str(space[-1][1])
        found |= {"spacing": [step * (1 if unit == to else factor("X", str(unit), to)) for step, unit in space]}
        found |= {"unit": to}
    if "interval" not in given and "time_unit" not in given and steps.get("T", (1, None))[1]:
        found |= {"interval": steps["T"][0], "time_unit": steps["T"][1]}
    return found | given


def _in_order(picture: Picture) -> Any:
    """Its pixels as TZYX, with any channels last."""
    order = sorted(range(len(picture.axes)), key=lambda axis: "TZYXCS".index(picture.axes[axis]))
    return picture.data if order == sorted(order) else arranged(lazily(picture.data), order)


def measure(context: Context) -> None:
    inputs, picture = context.inputs, context.inputs.picture
    for path in context.job.outputs:
        check_target(path)
    tables = list(inputs.tables().items())
    keywords = _calibration(inputs.masks, context.given("spacing", "unit", "interval", "time_unit"))
    labels = _in_order(inputs.masks)
    if tables:
        if inputs.record.along == "Z" and "T" in inputs.lead:  # each of these stacks lies within one frame
            tables = [(first, table.assign(frame=first[inputs.lead.index("T")])) for first, table in tables]
        labels = Tracks(labels, pd.concat(table for _, table in tables))
    if inputs.source.image:
        names = picture.channel_names if len(set(picture.channel_names)) == len(picture.channel_names) else ()
        keywords |= {"image": _in_order(picture), "channel_names": names or None}
        keywords |= {"channel_axis": None if picture.channel_axis is None else -1}
    if "Z" in inputs.lead:
        context.say(f"{inputs.frame.axes}: a volume at a time, in which an id is one object.")
        if "spacing" not in keywords and inputs.masks.units[-1]:
            context.say("The file has no step along Z, so sizes are in pixels. Give --spacing Z,Y,X and --unit.")
    table = measure_arrays(labels, along_z="Z" in inputs.lead, progress=context.stage("Measuring"), **keywords)
    for path, progress in context.outputs():
        save_table(path, table, progress=progress)
    context.say(f"Rows: {len(table)}.")

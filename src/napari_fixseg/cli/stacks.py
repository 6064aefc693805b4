"""`propagate` and `refine`. Both work in two dimensions, so TZYX is a stack for each plane along one axis."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..arrays import ids_in, relabelled
from ..features.plane import Frames
from ..progress import Progress
from ..timelapse.plan import checksums
from ..timelapse.tracks import Tracks, as_table
from .context import Context
from .record import Index, Record

HOW = {"T": "a plane at a time, each through time", "Z": "a volume at a time, each along Z"}


class _Work:
    """The stacks, and where their results go."""

    def __init__(self, context: Context) -> None:
        self.context, self.inputs = context, (inputs := context.inputs)
        context.check_outputs()
        inputs.stacks(None)  # refuses a single image before the labels are blamed
        self.given = inputs.stacks(inputs.masks.data)
        self.keywords = context.given("frames", "ids") | context.networks()
        self.result = context.zeros()
        # The functions check a lone stack themselves.
        self.present = {first: [*map(ids_in, one)] for first, one in self.given.items() if len(self.given) > 1}
        if len(inputs.lead) == 2:
            context.say(f"{inputs.frame.axes}: {HOW[inputs.along]}.")

    def stacks(self, name: str, frames: range | None = None) -> Iterator[tuple[Index, Frames, Frames, Progress]]:
        """Those that have something to work on, on these frames. The others are copied."""
        ids, busy, outs = self.keywords.get("ids"), [], self.inputs.stacks(self.result)
        for first, given in self.given.items():
            own = self.present.get(first)
            found = own and set().union(*(own[frames.start : frames.stop] if frames else own))
            if own is None or (found and (ids is None or not found.isdisjoint(ids))):
                busy.append(first)
                continue
            for frame in np.flatnonzero(list(map(len, own))).tolist():
                outs[first][frame] = given[frame]
        busy = busy or [first]  # the function then says what is missing
        for number, first in enumerate(busy):
            yield first, self.given[first], outs[first], self.context.stage(name, number, len(busy))


def propagate(context: Context) -> None:
    from ..timelapse.api import propagate

    work, inputs = _Work(context), context.inputs
    # What was carried along the other axis counts as keyframes here.
    tables = dict(inputs.record.tables) if inputs.record.along == inputs.along else {}
    parents = inputs.record.parents
    known = {first: set().union(*own) for first, own in work.present.items()}
    highest = max([0, *(label for own in known.values() for label in own), *parents.values()])
    for first, given, out, progress in work.stacks("Propagating"):
        labels = Tracks(given, tables.get(first, as_table([])))
        keywords = {"out": out, "along_z": inputs.along == "Z", "progress": progress, **work.keywords}
        table = propagate(inputs.stack(first), labels, **keywords).table
        if known:  # each stack numbers its daughters alone, but an id is one object in all of them
            born = sorted(set(table.label) - known[first])
            table, highest = _renumbered(out, table, born, highest), highest + len(born)
        inherited = table.label.map(parents).fillna(0).astype(int) if inputs.record.along != inputs.along else 0
        tables[first] = table.assign(parent=table.parent.where(table.parent != 0, inherited))
    record = Record(inputs.along, tables)
    context.save(work.result, record)
    objects = len(set().union(*(table.label for table in tables.values())))
    doubts = sum(len(Tracks(None, table).doubtful()) for table in tables.values())
    context.say(f"Objects: {objects}. Divisions: {len(set(record.parents.values()))}. Doubtful stretches: {doubts}.")


def _renumbered(out: Frames, table: pd.DataFrame, born: list[int], highest: int) -> pd.DataFrame:
    numbers = {label: label for label in (0, *table.label, *table.parent)}
    numbers |= {label: highest + 1 + i for i, label in enumerate(born)}
    for frame in table.frame[table.label.isin(born)].unique().tolist():
        out[frame] = relabelled(out[frame], numbers.__getitem__)
    return table.assign(label=table.label.map(numbers), parent=table.parent.map(numbers))


def refine(context: Context) -> None:
    from ..timelapse.api import refine

    inputs = context.inputs
    if not inputs.lead:  # a movie of one frame
        context.check_outputs()
        image, labels = inputs.plane(()).read()[None], inputs.masks.data[...][None]
        keywords = context.given("frames", "ids") | context.networks()
        context.save(refine(image, labels, channel_axis=1, **keywords)[0], Record())
        return
    work, tables = _Work(context), inputs.tables()
    for first, given, out, progress in work.stacks("Refining", context.options.get("frames")):
        refine(inputs.stack(first), given, out=out, progress=progress, **work.keywords)
    stacks = inputs.stacks(work.result, inputs.record.along)
    for first, table in tables.items():  # the same objects with new outlines, which are no edits of the user's
        found = checksums(stacks[first])
        table["checksum"] = [found.get(slot, 0) for slot in zip(table.frame, table.label, strict=True)]
    context.save(work.result, Record(inputs.record.along, tables))

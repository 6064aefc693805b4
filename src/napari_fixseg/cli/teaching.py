"""`train`, on any number of files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import ids_in, relabelled
from ..arrays.grid import Box
from ..arrays.lazy import LazyArray
from ..files import check_target
from .context import Context
from .inputs import Inputs
from .record import Index


def _examples(inputs: Inputs, movie: bool) -> Iterator[tuple[Index, Index, set[int]]]:
    """Each plane in order of its stack, the plane that its ids are shared with, and the objects to learn from."""
    data = inputs.masks.data
    if not inputs.lead:
        yield (), (), ids_in(data[...])
        return
    tables = inputs.tables()
    for first, frames in inputs.stacks(data, inputs.record.along).items():
        table = tables.get(first)
        keys = None if table is None else table[table.keyframe & ~table.lost].groupby("frame").label.agg(set)
        for frame in range(frames.shape[0]):
            index = tuple(frames.stack[frame].at.values())
            ids = ids_in(frames[frame]) if keys is None else keys.get(frame, set())
            yield index, first if movie or keys is not None else index, ids


def _only(data: Any, index: Index, numbers: dict[int, int]) -> LazyArray:
    def read(box: Box) -> np.ndarray:
        return relabelled(np.asarray(data[(*index, *box)]), lambda label: numbers.get(label, 0))

    return LazyArray(data.shape[-2:], np.int32, read)


def train(context: Context) -> None:
    for path in context.job.outputs:
        check_target(path)
    sources = [context.inputs, *(Inputs(context.job, source, context.say) for source in context.job.sources[1:])]
    movie, images, labels = context.options.get("movie", False), [], []
    objects: dict[tuple[Inputs, Index, int], int] = {}  # equal ids in two files are two objects
    for inputs in sources:
        for index, shared, ids in _examples(inputs, movie):
            numbers = {label: objects.setdefault((inputs, shared, label), len(objects) + 1) for label in sorted(ids)}
            images.append(inputs.plane(index))
            labels.append(_only(inputs.masks.data, index, numbers))
    from ..timelapse.training import train

    movie = movie or any(inputs.record.tables for inputs in sources)
    keywords = context.given("seconds") | context.networks()
    model = train(images, labels, movie=movie, progress=context.stage("Teaching"), **keywords)
    for path, _ in context.outputs():
        model.save(path)
    report = model.report
    context.say(f"Objects: {report['objects']}, of which {report['held_back']} were held back for scoring.")
    for name in ("segment", "timelapse"):
        if scores := report.get(name):
            outcome = "" if scores["improved"] else ", so it is left as it was"
            context.say(f"IoU of the {name} network: {scores['before']:.3f} to {scores['after']:.3f}{outcome}.")

"""`propagate` and `refine`."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..arrays import as_ids, check_shape, zeros_for
from ..features.plane import Stack, as_array, as_stack
from ..nets.clicks import ClickNet
from ..nets.device import as_device
from ..nets.guided import GuidedNet
from ..nets.model import Model, as_model
from ..progress import Progress, Stop
from ..threads import one_blas_thread
from .plan import Slot, checksums, keep_sisters, plan, reconcile_edits
from .refining import refine_frame
from .sweep import Sweep
from .tracks import Row, Tracks, as_rows, as_table


@dataclass(frozen=True, eq=False)
class _Job:
    """The checked arguments that both functions share."""

    stack: Stack
    labels: Any
    out: Any
    frames: range

    @classmethod
    def of(cls, stack: Any, labels: Any, channel_axis: int | None, out: Any, frames: Any) -> _Job:
        labels = labels.labels if isinstance(labels, Tracks) else labels
        stack, labels = as_stack(stack, channel_axis), as_array(labels, "labels")
        check_shape("labels", labels.shape, stack.shape)
        if out is None:
            lazy = labels if isinstance(stack.first.data, np.ndarray) else stack.first.data
            out = zeros_for(lazy, stack.shape, np.int32)
        check_shape("out", out.shape, stack.shape)
        if out.dtype.kind not in "iu":
            raise ValueError(f"out must hold integers, not {out.dtype}.")
        for given in (labels, stack.first.data):
            if out is given or (
                isinstance(out, np.ndarray) and isinstance(given, np.ndarray) and np.may_share_memory(out, given)
            ):
                raise ValueError("out must be an array of its own, since the inputs are never changed.")
        frames = range(len(stack)) if frames is None else frames
        if not (isinstance(frames, range) and frames.step == 1 and 0 <= frames.start < frames.stop <= len(stack)):
            raise ValueError(f"frames must be a range within the stack's range(0, {len(stack)}), not {frames!r}.")
        return cls(stack, labels, out, frames)

    def read(self, frame: int) -> np.ndarray:
        labels = as_ids(self.labels[frame], "labels")
        if labels.max() > np.iinfo(self.out.dtype).max:
            raise ValueError(f"out is of type {self.out.dtype}, which cannot hold the label {labels.max()}.")
        return labels

    def scan(self) -> dict[Slot, int]:
        """Every mask's checksum. All the labels are checked here, before anything is written."""
        return checksums(map(self.read, range(len(self.stack))))


def _networks(model: Model, device: Any) -> tuple[GuidedNet, ClickNet]:
    device = as_device(device)
    return model.guided_on(device), model.clicks_on(device)


def _report(steps: Iterator[int], total: int, progress: Progress | None) -> None:
    with one_blas_thread():
        for done, _ in enumerate(steps, 1):
            try:
                if progress:
                    progress(done, total)
            except Stop:
                return


def propagate(
    stack: Any,
    labels: Any,
    *,
    model: Any = None,
    channel_axis: int | None = None,
    device: Any = None,
    out: Any = None,
    frames: range | None = None,
    ids: Collection[int] | None = None,
    along_z: bool = False,
    progress: Progress | None = None,
) -> Tracks:
    """Carry labels from their keyframes through a stack, both ways.

    Parameters
    ----------
    stack : (frames, rows, columns) array, with or without a channel axis
        NumPy, dask or zarr. It is read a frame at a time.
    labels : (frames, rows, columns) integers, or Tracks
        In plain labels, an object's keyframes are the frames that hold it. In Tracks they are those that the table
        marks and those whose masks were edited, and only the spans next to a changed keyframe are recomputed.
    model : Model or path, optional
    channel_axis : int, optional
    device : str, optional
        By default CUDA, then Apple's MPS, then the CPU.
    out : (frames, rows, columns) integer array, optional
        To write the result into, such as a zarr array on disk.
    frames : range, optional
        The frames to fill. Keyframes outside it still count.
    ids : collection of int, optional
        The objects to carry. The others stay as they are.
    along_z : bool
        The stack is a volume: an object that branches keeps its id, and one that fades out of focus ends.
    progress : callable, optional
        Called with the steps done and their total. Raising `Stop` from it returns what is finished.

    Returns
    -------
    Tracks
        Keyframes are unchanged. The labels are a zarr array if an input is lazy.
    """
    earlier = as_rows(labels.table) if isinstance(labels, Tracks) else []
    job = _Job.of(stack, labels, channel_axis, out, frames)
    model, count = as_model(model), len(job.stack)
    nets = _networks(model, device)
    if any(not 0 <= row.frame < count for row in earlier):
        raise ValueError(f"The table of the Tracks names frames outside the stack's 0 to {count - 1}.")
    rows = reconcile_edits(job.scan(), earlier)
    keyed = {row.label for row in rows.values() if row.keyframe and not row.lost}
    if not (keyed if ids is None else keyed & set(ids)):
        which = "an object" if ids is None else f"the objects {sorted(ids)}"
        raise ValueError(f"There is no keyframe: outline {which} on at least one frame first.")
    keep_sisters(rows, lambda frame, label: int(np.count_nonzero(job.read(frame) == label)))

    @cache
    def context(frame: int) -> int:
        return zlib.crc32(np.ascontiguousarray(job.stack[frame].read()).data, model.fingerprint + along_z)

    def toggled(row: Row) -> Row:
        """In the table, a computed mask's hash covers its own frame too. Plans and sweeps go without that part."""
        return row if row.keyframe else row._replace(inputs_hash=row.inputs_hash ^ context(row.frame))

    rows = {slot: toggled(row) for slot, row in rows.items()}
    todo = plan(rows, count, job.frames, ids, context)
    stale = defaultdict(list)
    for frame, label in todo.stale:
        stale[frame].append(rows.pop((frame, label)).label)
    for frame in range(count):
        plane = job.read(frame)
        if out is not None or plane.any():
            job.out[frame] = np.where(np.isin(plane, stale[frame]), 0, plane) if frame in stale else plane

    highest = max(label for _, label in rows)
    sweep = Sweep(job.stack, job.out, rows, *nets, job.frames, along_z, highest, todo.spans)
    _report(map(context, sweep.run()), sweep.steps, progress)  # hashed while the frame is still cached
    parents = {row.label: row.parent for row in rows.values() if row.parent}
    return Tracks(job.out, as_table(toggled(row)._replace(parent=parents.get(row.label, 0)) for row in rows.values()))


def refine(
    stack: Any,
    labels: Any,
    *,
    model: Any = None,
    channel_axis: int | None = None,
    device: Any = None,
    out: Any = None,
    frames: range | None = None,
    ids: Collection[int] | None = None,
    progress: Progress | None = None,
) -> Any:
    """Improve the masks that are on each frame, from any tool. The parameters are those of `propagate`.

    Returns
    -------
    (frames, rows, columns) integers
        The same ids on the same frames. A zarr array if an input is lazy.
    """
    job = _Job.of(stack, labels, channel_axis, out, frames)
    nets = _networks(as_model(model), device)
    present = job.scan()
    if not any(frame in job.frames and (ids is None or label in ids) for frame, label in present):
        raise ValueError("There is no mask to refine: the labels are empty for these frames and objects.")
    for frame in range(len(job.stack)):
        job.out[frame] = job.read(frame)

    def steps() -> Iterator[int]:
        for frame in job.frames:
            job.out[frame] = refine_frame(job.stack, frame, job.read(frame), ids, *nets)
            yield frame

    _report(steps(), len(job.frames), progress)
    return job.out

"""`find`."""

from __future__ import annotations

from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import csgraph, lil_array

from ..arrays import MAX_LABEL, as_ids, check_shape
from ..arrays.tiles import Tiles, filled_tiles
from ..features.masks import CroppedMask, components, masks_of, touching
from ..features.plane import Plane, as_array, as_plane, as_stack
from ..features.window import union
from ..nets.model import as_model
from ..progress import Progress
from ..settings import FIND_THRESHOLD
from .search import describe, search

MOST_COLOURS = 4  # an axis as short as this holds channels, not the columns of a stack


def find(
    image: Any,
    examples: Any = None,
    *,
    model: Any = None,
    channel_axis: int | None = None,
    threshold: float = FIND_THRESHOLD,
    confidences: dict[int, float] | None = None,
    device: Any = None,
    progress: Progress | None = None,
) -> Any:
    """Outline every object that is like the examples.

    Parameters
    ----------
    image : (rows, columns) or (frames, rows, columns) array, with or without a channel axis
        NumPy, dask or zarr, of any real dtype and size. Frames are searched one after another, and are not linked.
    examples : integers in the image's shape without its channels, optional
        Labels of a few objects; three is usually enough. Frames that have none use those of the frame with most.
        Without examples, `find` looks for what the model was taught, or else for the image's main kind of object.
    model : Model or path, optional
        A taught model, in place of the shipped one.
    channel_axis : int, optional
    threshold : float
        The least confidence of a find, from 0 to 1. Lower it to miss fewer objects, or raise it for fewer false finds.
    confidences : dict, optional
        Is filled with each find's confidence, by its label.
    device : str, optional
        By default CUDA, then Apple's MPS, then the CPU.
    progress : callable, optional
        Called with the frames done, in fractions, and their total. An exception from it ends the call.

    Returns
    -------
    int32 array
        The examples, unchanged, and the finds under ids above theirs. A zarr array if the image is lazy.

    Examples
    --------
    >>> discs = np.hypot(*(np.indices((120, 160)) % 40 - 20)) < 10
    >>> examples = np.zeros(discs.shape, int)
    >>> examples[:40, :40] = discs[:40, :40]
    >>> int(find(discs, examples).max())
    12
    """
    if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be a number from 0 to 1, not {threshold!r}.")
    image = as_array(image, "image")
    stacked = len(image.shape) == 3 + (channel_axis is not None) and (
        image.shape[-1] > MOST_COLOURS or channel_axis is not None
    )
    planes = list(as_stack(image, channel_axis, "image")) if stacked else [as_plane(image, channel_axis)]
    shape = (len(planes),) * stacked + planes[0].shape
    result = np.zeros(shape, np.int32) if isinstance(image, np.ndarray) else Tiles(shape, np.int32)
    given, highest = ({}, 0) if examples is None else _copy_examples(examples, result)

    options = {"model": as_model(model), "device": device}  # a file is read once, not for each frame
    richest = max(given, key=lambda frame: len(given[frame]), default=0)
    common = describe(planes[richest], given[richest], **options) if given else None
    for frame, plane in enumerate(planes):
        labels, own = Plane(result, 1, 2, at={0: frame}) if stacked else Plane(result), given.get(frame, [])

        def told(done: float, total: float, frame: int = frame) -> object:
            return progress and progress(frame + done / total, len(planes))

        kind = None if own and frame != richest else common
        for (box, mask), confidence in search(plane, own, kind=kind, progress=told, **options):
            if confidence >= threshold:
                if (highest := highest + 1) > MAX_LABEL:
                    raise ValueError(f"The finds need ids above the examples', and ids end at {MAX_LABEL}.")
                result[labels.index(*box)] = np.where(mask, highest, labels.read(*box)[0])
                if confidences is not None:
                    confidences[highest] = confidence
    return result.as_zarr() if isinstance(result, Tiles) else result


def _copy_examples(examples: Any, result: Any) -> tuple[dict[int, list[CroppedMask]], int]:
    """Each frame's objects, and the highest id. Parts of one id that lie apart, as in a binary mask, each count."""
    examples = as_array(examples, "examples")
    check_shape("examples", examples.shape, result.shape)
    parts: dict[tuple[int, int], list[CroppedMask]] = defaultdict(list)
    for box, block in filled_tiles(examples):
        result[box] = block = as_ids(block, "examples")
        for label, one in masks_of(block.reshape(block.shape[-2:])).items():
            corner = one.placed((box[-2], box[-1])).box
            apart = masks_of(components(one.mask)).values()
            parts[box[0].start if len(box) == 3 else 0, label] += [piece.placed(corner) for piece in apart]
    if not parts:
        raise ValueError("examples holds no object. Outline a few, or leave it out to find the main kind of object.")
    frames: dict[int, list[CroppedMask]] = defaultdict(list)
    for (frame, _), pieces in parts.items():
        frames[frame] += _joined(pieces)
    return frames, max(label for _, label in parts)


def _joined(pieces: list[CroppedMask]) -> list[CroppedMask]:
    """With those that a tile's border has parted as one again."""
    if len(pieces) == 1:
        return pieces
    wider = [(slice(rows.start, rows.stop + 1), slice(cols.start, cols.stop + 1)) for (rows, cols), _ in pieces]
    near = lil_array((len(pieces),) * 2, dtype=bool)
    for i, others in enumerate(touching(wider)):
        near[i, others] = True
    groups = defaultdict(list)
    for piece, number in zip(pieces, csgraph.connected_components(near)[1], strict=True):
        groups[number].append(piece)
    boxes = [union(*(piece.box for piece in some)) for some in groups.values()]
    return [
        CroppedMask(box, np.any([piece.on(box) for piece in some], 0))
        for box, some in zip(boxes, groups.values(), strict=True)
    ]

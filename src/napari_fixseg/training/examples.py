"""The user's images and labels as scenes to learn from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays import as_ids, check_shape
from ..arrays.tiles import regions
from ..features.masks import CroppedMask, masks_of
from ..features.plane import Plane, Stack, as_plane, as_stack
from ..features.window import Window, corners, within
from .scenes.scene import MIN_AREA, Scene, unit_range

TILE, CONTEXT = 1024, 420  # objects of a large image are taken a tile at a time, with this much round it
MOST_VALUES = 300_000_000  # held at once; past this, a random choice of the images is used
WHOLE_TILE, MOST_WHOLE_PIXELS = 2048, 12_000_000  # of complete images, whose flows take time to work out
MOST_PER_SCENE = 60_000
NEXT_TO = 2  # frames between two masks of an object that count as one step of its motion


class Sample(NamedTuple):
    scene: Scene
    label: int  # in the scene
    identity: tuple[int, int]  # the same for one object on all frames of a movie
    before: Scene | None = None  # a frame close by, on which the object has the same label


def as_planes(images: Any, channel_axis: int | None, name: str) -> list[Plane]:
    """A stack, a list of images or one image, as planes."""
    if isinstance(images, list | tuple):
        return [as_plane(image, channel_axis, f"{name}[{i}]") for i, image in enumerate(images)]
    if not isinstance(images, Stack) and len(np.shape(images)) == 2 + (channel_axis is not None):
        return [as_plane(images, channel_axis, name)]
    stack = as_stack(images, channel_axis, name)
    return [stack[frame] for frame in range(len(stack))]


def whole_scenes(images: Sequence[Plane], labels: Sequence[Plane]) -> list[Scene]:
    """Images on which every object is labelled, in parts if they are large."""
    parts = [
        (image, plane, (rows, cols))
        for image, plane in zip(images, labels, strict=True)
        for rows, cols in regions(image.shape, [-(-n // -(-n // WHOLE_TILE)) for n in image.shape])
    ]
    scenes, held = [], 0
    for i in np.random.default_rng(0).permutation(len(parts)):
        image, plane, box = parts[i]
        ids = as_ids(plane.read(*box)[0], "labels")
        own = np.zeros(ids.shape, np.uint16)
        for number, (where, mask) in enumerate(masks_of(ids).values()):
            own[where][mask] = number % MOST_PER_SCENE + 1
        scenes.append(Scene(unit_range(image.read(*box).transpose(1, 2, 0)), own))
        if (held := held + own.size) > MOST_WHOLE_PIXELS and any(scene.boxes for scene in scenes):
            break
    return scenes


def gather(images: list[Plane], labels: list[Plane], movie: bool, only: set[tuple[int, int]] | None) -> list[Sample]:
    """Every labelled object, or `only` these (frame, label) pairs."""
    if len(images) != len(labels):
        raise ValueError(f"There are {len(images)} images but {len(labels)} label images.")
    for frame, (image, plane) in enumerate(zip(images, labels, strict=True)):
        check_shape(f"labels[{frame}]", plane.shape, image.shape)
    frames = range(len(images)) if only is None else sorted({frame for frame, _ in only})
    numbers: dict[int, int] = {}  # a scene's labels have 16 bits
    scenes: dict[tuple[int, tuple[int, int]], tuple[Scene, dict[int, int]]] = {}
    held = 0
    for frame in np.random.default_rng(0).permutation(frames).tolist():
        if held > MOST_VALUES:
            break
        tiles: dict[tuple[int, int], dict[int, CroppedMask]] = {}
        for label, piece in masks_of(as_ids(labels[frame].read()[0], "labels")).items():
            if piece.area >= MIN_AREA and (only is None or (frame, label) in only):
                row, col = (corners(piece.box).mean(0) // TILE).astype(int).tolist()
                tiles.setdefault((row, col), {})[label] = piece
        for tile, pieces in tiles.items():
            spans = [corners(piece.box) for piece in pieces.values()]
            window = Window.around(
                np.vstack([*spans, np.multiply(tile, TILE) - CONTEXT, np.add(tile, 1) * TILE + CONTEXT]), 1
            )
            box = window.clipped(images[frame].shape)
            assert box is not None
            own, names = np.zeros([side.stop - side.start for side in box], np.uint16), {}
            for label, piece in pieces.items():
                number = numbers.setdefault(label, len(numbers) % MOST_PER_SCENE + 1)
                own[within(piece.box, box)][piece.mask], names[number] = number, label
            scenes[frame, tile] = Scene(unit_range(images[frame].read(*box).transpose(1, 2, 0)), own), names
            held += scenes[frame, tile][0].image.size
    samples = []
    for (frame, tile), (scene, names) in sorted(scenes.items(), key=lambda item: item[0]):
        close = (scenes.get((frame + gap, tile)) for gap in range(-NEXT_TO, NEXT_TO + 1) if gap and movie)
        others = [other for other, _ in filter(None, close) if other.image.shape == scene.image.shape]
        for number in scene.boxes:
            before = next((other for other in others if number in other.boxes), None)
            samples.append(Sample(scene, number, (0 if movie else frame, names[number]), before))
    if not samples:
        raise ValueError(f"There is nothing to learn from: the labels hold no object of {MIN_AREA} pixels or more.")
    return samples

"""Time to save and reopen a project, and its size: a long movie, and a sparse slide.

python benchmarks/projects.py [FRAMES [SIDE]]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from napari.components import ViewerModel

from napari_fixseg import layers
from napari_fixseg.document.segmentation import Origin, Record
from napari_fixseg.features.masks import masks_of
from napari_fixseg.layers.session import view_of

DISC = np.hypot(*np.indices((41, 41)) - 20) < 20


def blank(viewer, path, shape, levels):
    """An OME-Zarr that stores no chunk."""
    axes = [{"name": name, "type": "time" if name == "t" else "space"} for name in "tyx"[-len(shape) :]]
    scales = [{"type": "scale", "scale": [2**level] * len(shape)} for level in range(levels)]
    datasets = [{"path": str(level), "coordinateTransformations": [one]} for level, one in enumerate(scales)]
    about = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}
    group, chunks = zarr.create_group(path, attributes={"ome": about}), (1, 512, 512)[-len(shape) :]
    for level in range(levels):
        group.create_array(str(level), shape=tuple(n >> level for n in shape), chunks=chunks, dtype="u2")
    image = layers.open_image(viewer, path)
    document = view_of(image).document
    return image, document.attach(document.new_labels())


def scatter(plane, count):
    for label, (row, col) in enumerate(np.random.default_rng(0).integers(0, len(plane) - 41, (count, 2)), 1):
        plane[row : row + 41, col : col + 41] = DISC * label
    return plane


def movie(viewer, folder, frames):
    image, labels = blank(viewer, folder / "movie.zarr", (frames, 1024, 1024), 1)
    plane = scatter(np.zeros((1024, 1024), np.int32), 50)
    carried = {label: Record(Origin.PROPAGATION, axis=0).showing(mask) for label, mask in masks_of(plane).items()}
    for frame in range(frames):
        labels.data[frame], labels.records[frame,] = plane, carried if frame else {}
    return image, f"{frames} frames of 1024 x 1024, 50 objects"


def slide(viewer, folder, side):
    image, labels = blank(viewer, folder / "slide.zarr", (side, side), 6)
    scatter(labels.data, 200)
    return image, f"{side} x {side}, 200 objects"


def main(frames=1000, side=30_000):
    save, reopen = layers.save_project, layers.open_project  # imported before the clock starts
    print("| Labels | Save (CPU s) | Reopen (CPU s) | Size (MB) |\n|---|---|---|---|")
    for make, size in ((movie, frames), (slide, side)):
        with tempfile.TemporaryDirectory() as folder:
            viewer = ViewerModel()
            image, name = make(viewer, Path(folder), size)
            start = time.process_time()
            path = save(image, Path(folder) / "work")
            saved = time.process_time()
            reopen(ViewerModel(), path)
            figures = saved - start, time.process_time() - saved, path.stat().st_size / 1e6
            print(f"| {name} |", *(f"{figure:.2f} |" for figure in figures))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""`find` beside SAM 2.1 tiny, and on large images.

finding.py sam DATA/stills       all objects of an image, against SAM's first click on it
finding.py slides [SIDE ...]     time and peak memory on lazy generated slides, by default up to 20,000²
finding.py tiles DATA/stills     how many objects a tiled search gives as an untiled one does, on mosaics of real images
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import time
from functools import partial
from pathlib import Path
from unittest import mock

import dask.array as da
import numpy as np
import zarr
from common import examples_of, object_ids, read_stills
from methods import channels, sam2_clicks, warm_up
from populations import overlaps
from speed import cells, median_ms

import napari_fixseg as fs
from napari_fixseg.finding import search

BLOCK, CELLS = 1000, 256
SAME = 0.9  # IoU


def slide(side: int) -> str:
    """Measured in a process of its own, since peak memory only ever rises."""
    warm_up("find", "fixseg")
    block, labels, _ = cells(BLOCK, CELLS)
    image = da.tile(da.from_array(block), (side // BLOCK,) * 2)
    examples = zarr.zeros(image.shape, chunks=(BLOCK, BLOCK), dtype="i4")
    examples[:BLOCK, :BLOCK] = labels * np.isin(labels, (20, 40, 60))
    start, confidences = time.perf_counter(), {}
    found = fs.find(image, examples, confidences=confidences)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return (
        f"{side}²: {len(confidences) + 3} objects of {CELLS * (side // BLOCK) ** 2}, {seconds:.1f} s, "
        f"{seconds / side**2 * 1e9:.0f} ms a megapixel, peak {peak:.0f} MB, "
        f"of which the result {found.nbytes_stored() / 1e6:.0f}"
    )


def sam(data: Path) -> None:
    warm_up("find", "fixseg")
    warm_up("clicks", "sam2")
    times = []
    for folder in sorted(data.glob("micro-*")):
        stem, image, truth = max(read_stills(folder), key=lambda still: len(object_ids(still[2])))
        examples = examples_of(truth, stem)
        ours = median_ms(partial(fs.find, image, examples, **channels(image)), 3)
        start = time.perf_counter()
        sam2_clicks(image)(np.argwhere(examples)[:1], np.array([True]))
        times.append((ours, 1e3 * (time.perf_counter() - start)))
    ours, theirs = np.mean(times, 0)
    print(f"all objects: {ours:.0f} ms; SAM's first click: {theirs:.0f} ms; {theirs / ours:.1f} times faster")


def tiles(data: Path) -> None:
    same = total = 0
    for folder in sorted(data.glob("micro-*")):
        stem, image, truth = max(read_stills(folder), key=lambda still: len(object_ids(still[2])))
        examples = examples_of(truth, stem)
        # Mirrored until it is about 100 objects wide, which is more than two tiles.
        side = int(min(100 * np.sqrt(np.count_nonzero(examples) / 3), 5000))
        more = [(0, max(0, side - n)) for n in truth.shape]
        image, examples = np.pad(image, more + [(0, 0)] * (image.ndim - 2), "symmetric"), np.pad(examples, more)
        tiled = fs.find(image, examples, **channels(image))
        with mock.patch.object(search, "TILE", 10**6):
            whole = fs.find(image, examples, **channels(image))
        ours, theirs, shared, our_area, their_area = overlaps(tiled, whole)
        equal = np.count_nonzero((ours > 0) & (theirs > 0) & (shared > SAME * (our_area + their_area - shared)))
        count = len(np.unique(tiled)) + len(np.unique(whole)) - 2 - equal
        same, total = same + equal, total + count
        print(f"{folder.name}: {equal} of {count}", flush=True)
    print(f"all: {same / total:.2%} of {total}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("sam", "slides", "tiles"))
    parser.add_argument("what", nargs="*")
    args = parser.parse_args()
    if args.part != "slides":
        {"sam": sam, "tiles": tiles}[args.part](Path(*args.what))
    else:
        for side in map(int, args.what or (2000, 6000, 20000)):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(slide, (side,)), flush=True)

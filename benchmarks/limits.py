"""Each stated limit, just under and just over, in a process with a cap on its memory and CPU time. Linux only.

Under a limit the job must finish, and over it there must be a ValueError. Times are CPU seconds without the setting up.
`--share 0.1` cuts a tenth of the most points, since all of them take a quarter of an hour or more.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import zarr
from PIL import Image

import napari_fixseg as fs
from napari_fixseg.arrays import MAX_LABEL
from napari_fixseg.arrays.lazy import MOST_CHUNK
from napari_fixseg.features.plane import MAX_CHANNELS
from napari_fixseg.fixation.objects import MAX_POINTS, MAX_POINTS_PER_OBJECT, MAX_SPAN
from napari_fixseg.io.ctc import MOST_TRACKS, save_ctc
from napari_fixseg.io.picture import MOST_PLANES, MOST_SIDE, Picture
from napari_fixseg.io.points import read_points
from napari_fixseg.io.project import Project
from napari_fixseg.io.project.archive import MOST_UNPACKED
from napari_fixseg.io.reading import open_labels, open_picture
from napari_fixseg.io.sheets import MOST_BYTES, MOST_LINES
from napari_fixseg.io.writing import MOST_PNG, save_labels

MOST_VALUES = 300_000_000  # as in training.examples, which would load torch into every process

Job = Callable[[], object]


def disc(side: int, radius: float) -> np.ndarray:
    rows, cols = np.ogrid[:side, :side]
    return ((rows - side // 2) ** 2 + (cols - side // 2) ** 2 < radius**2).astype(np.uint8) * 200


def plain(data: Any, axes: str = "YX") -> Picture:
    return Picture((data,), axes, (1.0,) * len(axes), (None,) * len(axes))


def channels(count: int) -> Job:
    movie = np.broadcast_to(disc(512, 40).astype(np.uint16), (3, count, 512, 512))

    def job() -> None:
        keys = np.zeros((3, 512, 512), np.int32)
        keys[0] = fs.segment(movie[0], [[256, 256]], channel_axis=0)
        fs.measure(fs.propagate(movie, keys, channel_axis=1), movie, channel_axis=1)

    return job


def points(count: int) -> Job:
    across = int(np.ceil(count**0.5))
    image = np.tile(disc(24, 8), (across, across))
    return lambda: fs.segment(image, np.argwhere(np.ones((across, across)))[:count] * 24 + 12)


def points_of_one_object(count: int) -> Job:
    where = np.random.default_rng(0).uniform(200, 800, (count, 2))
    radii = np.hypot(*(where - 500).T)
    return lambda: fs.segment(disc(1000, 250), where, (radii < 250).astype(int))


def span(pixels: int) -> Job:
    image = disc(MAX_SPAN + 400, MAX_SPAN / 2 + 100)
    return lambda: fs.segment(image, [[len(image) // 2, 200], [len(image) // 2, 200 + pixels]], [1, 1])


def ids(label: int) -> Job:
    movie = np.stack([disc(128, 20)] * 3)

    def job() -> None:
        keys = np.zeros(movie.shape, np.int32)
        keys[0] = fs.segment(movie[0], [[64, 64]], [label])
        tracks = fs.propagate(movie, keys)
        fs.measure(fs.refine(movie, tracks), movie)
        fs.train(movie, tracks, seconds=0.5)
        save_ctc("01_RES", tracks.labels, tracks.parents)

    return job


def side(pixels: int) -> Job:
    """A click on a slide, from the file to the saved labels."""
    from napari_fixseg.cli import main

    zarr.create_array("slide.zarr", shape=(pixels, pixels), chunks=(512, 512), dtype="u1")[:128, :128] = disc(128, 20)
    Path("points.csv").write_text("y,x\n64,64")
    outputs = [word for name in ("a.tif", "a.zarr", "a.zip", "a.fixseg") for word in ("-o", name)]
    return lambda: main(["segment", "slide.zarr", "--points", "points.csv", *outputs, "--debug"])


def planes(count: int) -> Job:
    zarr.create_array("long.zarr", shape=(count, 16, 16), chunks=(1000, 16, 16), dtype="u1")[-1] = 1

    def job() -> None:
        fs.measure(open_labels("long.zarr").data)
        save_labels("a.zarr", open_labels("long.zarr"))

    return job


def piece(size: int) -> Job:
    """A TIFF that is one compressed strip."""
    rows, packer = -(-size // 2**15), zlib.compressobj(1)
    strip = b"".join([*(packer.compress(bytes(2**15)) for _ in range(rows)), packer.flush()])
    tifffile.imwrite("a.tif", iter([strip]), shape=(rows, 2**15), dtype="u1", rowsperstrip=rows, compression="zlib")
    return lambda: open_picture("a.tif").data[:100, :100]


def table_lines(count: int) -> Job:
    Path("a.csv").write_text("frame,y,x,id\n" + "0,10.5,20.5,7\n" * (count - 1))
    return lambda: read_points("a.csv", plain(np.zeros((2, 50, 50)), "TYX"))


def table_bytes(size: int) -> Job:
    """Fiji's Results with many measurements."""
    heading, row = ",".join([" ", "X", "Y", *(f"m{i}" for i in range(30))]), "\n1,10.5,20.5" + ",123.456" * 30
    Path("a.csv").write_text((heading + row * ((size - len(heading)) // len(row))).ljust(size))
    return lambda: read_points("a.csv", plain(np.zeros((50, 50))))


def unpacked(size: int) -> Job:
    """A project with one large array. Zeros pack to about a thousandth."""
    Project(plain(np.zeros((8, 8)))).save("small.fixseg")
    count = size + (-(2**20) if size <= MOST_UNPACKED else 2**24)
    with zipfile.ZipFile("small.fixseg") as old, zipfile.ZipFile("a.fixseg", "w", zipfile.ZIP_DEFLATED, True, 1) as new:
        for name in set(old.namelist()) - {"project.json"}:
            new.writestr(name, old.read(name))
        about = json.loads(old.read("project.json"))
        new.writestr("project.json", json.dumps(about | {"members": about["members"] + 1}))
        with new.open("view/large.npy", "w", force_zip64=True) as file:
            np.save(file, np.broadcast_to(np.uint8(0), count))
    return lambda: Project.load("a.fixseg")


def tracks(count: int) -> Job:
    labels = np.zeros((2, 512, 512), np.int32)
    labels.flat[:count] = np.arange(1, count + 1)
    return lambda: save_ctc("01_RES", labels, {})


def still(pixels: int) -> Job:
    Image.new("L", (10_000, pixels // 10_000 + (pixels > MOST_PNG))).save("a.png")
    return lambda: open_picture("a.png").data[:100, :100]


def taught(pixels: int) -> Job:
    """Past the limit, `train` takes a choice of the images."""
    image = disc(2000, 30)
    images = [image] * (pixels // image.size)
    return lambda: fs.train(images, images, seconds=1)


def frame(pixels: int) -> Job:
    """This has no limit, but `propagate` holds whole frames."""
    side = round(pixels**0.5)
    movie, keys = (zarr.zeros((3, side, side), chunks=(1, 512, 512), dtype="u1") for _ in range(2))
    movie[:, :128, :128], keys[0, :128, :128] = np.stack([disc(128, 20)] * 3), disc(128, 20)
    return lambda: fs.propagate(movie, keys)


CASES: dict[Callable[[int], Job], int] = {
    channels: MAX_CHANNELS,
    points: MAX_POINTS,
    points_of_one_object: MAX_POINTS_PER_OBJECT,
    span: MAX_SPAN,
    ids: MAX_LABEL,
    side: MOST_SIDE,
    planes: MOST_PLANES,
    piece: MOST_CHUNK,
    table_lines: MOST_LINES,
    table_bytes: MOST_BYTES,
    unpacked: MOST_UNPACKED,
    tracks: MOST_TRACKS,
    still: MOST_PNG,
    taught: MOST_VALUES,
    frame: 5000**2,
}
NEVER_REFUSED = (taught, frame)  # these run at four times the size, too


def attempt(case: Callable[[int], Job], size: int, refused: bool, gigabytes: float, seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 2**30),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        job, outcome = case(size), "done"
        start = time.process_time()
        try:
            job()
        except ValueError as error:
            outcome = f"refused: {error}"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{case.__name__} {size:,}: {time.process_time() - start:.1f} s, peak {peak:.0f} MB, {outcome}", flush=True)
    raise SystemExit(refused == (outcome == "done"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="case", help=", ".join(case.__name__ for case in CASES))
    parser.add_argument("--share", type=float, default=1)
    parser.add_argument("--gigabytes", type=float, default=6)
    parser.add_argument("--seconds", type=int, default=3600)
    arguments, failed = parser.parse_args(), []
    for case, limit in CASES.items():
        if arguments.cases and case.__name__ not in arguments.cases:
            continue
        under = round(limit * arguments.share) if case is points else limit
        for size in (under, 4 * limit if case in NEVER_REFUSED else limit + 1):
            given = case, size, size == limit + 1, arguments.gigabytes, arguments.seconds
            process = multiprocessing.get_context("spawn").Process(target=attempt, args=given)
            process.start()
            process.join()
            failed += [f"{case.__name__} {size:,}"] * bool(process.exitcode)
    raise SystemExit(f"Failed: {'; '.join(failed)}" if failed else 0)

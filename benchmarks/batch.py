"""The command line's speed on generated movies. Times are wall times of whole processes, start-up included.

batch.py workers     a batch on two workers against one, with one thread each
batch.py commands    each command against its function on arrays in memory
batch.py memory      the peak of `propagate` on a movie and on one ten times as long
batch.py slides      the peak of `find` on slides of 4,096², 8,192² and 16,384²
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

import numpy as np
import tifffile
from speed import cells

import napari_fixseg as fs

SIDE, OBJECTS = 512, 36


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def command(line: str, *before: str) -> float:
    words = [*before, sys.executable, "-m", "napari_fixseg", *line.split()]
    return timed(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL))


def write_movie(name: str, frames: int, side: int = SIDE, objects: int = OBJECTS, first: int = 0) -> None:
    """And the labels of its first frame."""
    planes = (cells(side, objects, first + frame)[0] for frame in range(frames))
    tifffile.imwrite(f"{name}.tif", planes, shape=(frames, side, side), dtype=np.uint16, metadata={"axes": "TYX"})
    tifffile.imwrite(f"{name}.keys.tiff", cells(side, objects, first)[1])


def workers(movies: int, frames: int) -> None:
    for number in range(movies):
        write_movie(str(number), frames, first=number)
    times = {}
    for count in (1, 2):
        os.mkdir(out := f"on{count}")
        line = f"propagate *.tif --labels {{name}}.keys.tiff --frame 0 -o {out}/{{name}}.tif --device cpu"
        times[count] = command(f"{line} --workers {count} --threads 1")
        print(f"{movies} movies of {frames} frames, {OBJECTS} objects, {count} worker(s): {times[count]:.1f} s")
    same = all(one.read_bytes() == Path("on2", one.name).read_bytes() for one in Path("on1").glob("*.json"))
    print(f"two workers are {times[1] / times[2]:.2f} times as fast; same masks: {same}")
    print(f"a rerun with nothing to do: {command(line):.2f} s")


def commands(_: int, frames: int) -> None:
    write_movie("movie", frames)
    movie, (_image, first, centres) = tifffile.imread("movie.tif"), cells(SIDE, OBJECTS)
    tifffile.imwrite("image.tif", movie[0])
    tifffile.imwrite("small.tif", small := cells(128, 1)[0])
    Path("one.csv").write_text("y,x\n64,64")
    np.savetxt("points.csv", centres, "%d", ",", header="row,column", comments="")
    keys = np.zeros(movie.shape, np.int32)
    keys[0] = first
    tracks = fs.propagate(movie, keys)  # also loads the networks, which each command has to do
    pairs = {
        "segment small.tif --points one.csv -o first.tif": lambda: fs.segment(small, [[64, 64]]),
        "segment image.tif --points points.csv -o first.tif": lambda: fs.segment(movie[0], centres),
        "propagate movie.tif --labels movie.keys.tiff --frame 0 -o tracks.tif": lambda: fs.propagate(movie, keys),
        "refine movie.tif --labels tracks.tif -o better.tif": lambda: fs.refine(movie, tracks),
        "train movie.tif --labels tracks.tif --seconds 5 -o m.safetensors": lambda: fs.train(movie, tracks, seconds=5),
        "measure movie.tif --labels tracks.tif -o table.csv": lambda: fs.measure(tracks, movie),
    }
    fs.segment(movie[0], centres[:1])
    fs.measure(first)
    print(f"--help: {command('--help'):.2f} s")
    for line, function in pairs.items():
        print(f"{' '.join(line.split()[:2])}: command {command(line):.2f} s, function {timed(function):.2f} s")


def peak(line: str) -> str:
    """By GNU time, since a child's own peak starts at its parent's size."""
    seconds = command(line, str(shutil.which("time")), "-f", "%M", "-o", "peak")
    return f"{seconds:.1f} s, peak {int(Path('peak').read_text()) / 1e3:.0f} MB"


def memory(_: int, frames: int) -> None:
    for count in (frames, 10 * frames):
        write_movie("movie", count, 1024, 2)
        line = "propagate movie.tif --labels movie.keys.tiff --frame 0 -o tracks.zarr"
        print(f"{count} frames, {Path('movie.tif').stat().st_size / 1e6:.0f} MB: {peak(line)}")


def slides(*_: int) -> None:
    block, labels, _centres = cells(1024, 256)
    for across in (4, 8, 16):
        tifffile.imwrite("slide.tif", np.tile(block, (across, across)), tile=(512, 512), compression="zlib")
        examples = np.pad((labels * np.isin(labels, (20, 40, 60))).astype(np.uint8), (0, 1024 * (across - 1)))
        tifffile.imwrite("examples.tif", examples, tile=(512, 512), compression="zlib")
        print(f"{1024 * across}², {256 * across**2} objects: {peak('find slide.tif --labels examples.tif -o all.tif')}")


if __name__ == "__main__":
    parts = {"workers": workers, "commands": commands, "memory": memory, "slides": slides}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["workers", "commands"], metavar="part")
    parser.add_argument("--movies", type=int, default=8)
    parser.add_argument("--frames", type=int, default=70)
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[part](arguments.movies, arguments.frames)

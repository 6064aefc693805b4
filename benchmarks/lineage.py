"""Identities and divisions on two public movies, from the masks of their first frame.

    lineage.py long CELLPHE/data             the 481 frames in the source package of cellphe 0.1.0
    lineage.py bacteria DELTA/tests/data     the mother-machine movies in that of delta-microscopy 3.0.0

Both references were made by software, and have errors of their own. Needs roifile and h5py.
"""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import imageio.v3 as iio
import numpy as np
from skimage.draw import polygon

import napari_fixseg as fs
from napari_fixseg.features.masks import masks_of

MATCH = 0.3  # IoU
FRAMES_OFF = 1  # by which a division may be early or late


def matches(result: np.ndarray, truth: np.ndarray) -> dict[int, int]:
    """For each of our objects on a frame, the reference object that it is, or 0."""
    areas, found = np.bincount(truth.ravel()), {}
    for label, piece in masks_of(result).items():
        shared = np.bincount(truth[piece.box][piece.mask], minlength=len(areas))
        overlap = shared / (areas + piece.area - shared)
        overlap[0] = 0
        found[label] = int(overlap.argmax()) if overlap.max() >= MATCH else 0
    return found


def from_first_frame(frames: np.ndarray, truth: np.ndarray) -> fs.Tracks:
    labels = np.zeros(truth.shape, np.int32)
    labels[0] = truth[0]
    return fs.propagate(frames, labels)


def read_long(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    import roifile

    frames = np.stack([iio.imread(path) for path in sorted(folder.glob("*_imagedata/*.tif"))])
    truth = np.zeros(frames.shape, np.int32)
    for path in folder.glob("*_Phase/*.roi"):
        frame, label = map(int, path.stem.split("-"))
        cols, rows = roifile.roiread(path).coordinates().T
        truth[frame - 1][polygon(rows, cols, truth.shape[1:])] = label
    return frames, truth


def long_movie(frames: np.ndarray, truth: np.ndarray) -> None:
    """Each object of the first frame, for as long as the reference keeps its id."""
    lives: dict[int, list[int]] = {}
    for frame, plane in enumerate(truth):
        for label in masks_of(plane):
            lives.setdefault(label, []).append(frame)
    tracks = from_first_frame(frames, truth)
    found = [matches(*pair) for pair in zip(tracks.labels, truth, strict=True)]
    ends, unbroken, possible = Counter[str](), [], []
    for label in masks_of(truth[0]):
        wrong = next((frame for frame in lives[label] if found[frame].get(label) != label), None)
        unbroken.append(sum(wrong is None or frame < wrong for frame in lives[label]))
        possible.append(len(lives[label]))
        if wrong is None:
            ends["followed to the reference's end"] += 1
        elif found[wrong].get(label):
            ends["id switch"] += 1
        elif label in tracks.parents.values() and label not in found[wrong]:
            ends["divided where the reference goes on"] += 1
        else:
            ends["lost or strayed"] += 1
    print(f"{len(unbroken)} objects: {dict(ends)}")
    print(f"unbroken frames: median {np.median(unbroken):.0f} of {np.median(possible):.0f} in the reference,", end=" ")
    print(f"total {sum(unbroken)} of {sum(possible)}; divisions {len(set(tracks.parents.values()))}")


def chambers(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray, list[tuple[int, int, int]]]]:
    """Frames, labels, and each division as frame, mother and daughter. The mother keeps her id there."""
    import h5py

    for path in sorted(folder.glob("movie_mothermachine_tif/expected_results/*.nc")):
        with h5py.File(path) as file:
            for roi in file.values():
                truth, daughters, cells = roi["label_stack"][:].astype(np.int32), roi["daughter"][:], roi["cell"][:]
                if truth[0].any():
                    born = [(int(t), int(cells[c]), int(daughters[c, t])) for c, t in np.argwhere(daughters > 0)]
                    yield roi["img_stack"][:], truth, born


def bacteria(folder: Path) -> None:
    counts = Counter[str]()
    for frames, truth, born in chambers(folder):
        tracks = from_first_frame(frames, truth)
        family = set(masks_of(truth[0]))
        for _, mother, daughter in sorted(born):
            family |= {daughter} if mother in family else set()
        expected = [division for division in born if division[1] in family]
        counts["in the reference"] += len(expected)
        table = tracks.table[tracks.table.parent != 0]
        for _, rows in table.groupby("parent"):
            frame, sisters = int(rows.frame.min()), set(rows.label)
            later = range(frame, min(frame + FRAMES_OFF + 1, len(truth)))
            pairs = [{matches(tracks.labels[t], truth[t]).get(label) for label in sisters} for t in later]
            real = [d for d in expected if abs(d[0] - frame) <= FRAMES_OFF and set(d[1:]) in pairs]
            counts["found" if real else "invented or mistimed"] += 1
            expected = [division for division in expected if division not in real[:1]]
    print("divisions:", dict(counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("movie", choices=("long", "bacteria"))
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    if args.movie == "long":
        long_movie(*read_long(args.folder))
    else:
        bacteria(args.folder)


if __name__ == "__main__":
    main()

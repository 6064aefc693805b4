"""Arrays in a project's zip file: large ones as zarr, and small ones as .npy."""

from __future__ import annotations

import json
import shutil
import tempfile
import weakref
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array

from ...arrays.grid import extent
from ...arrays.lazy import TooLarge, check_chunk
from ...arrays.tiles import Tiles, filled_tiles, plane_tiles
from ...progress import Progress

MOST_IN_MEMORY = 2**30  # compressed bytes; a larger array is unpacked into a temporary folder
MOST_UNPACKED = 2**31  # bytes by which the zip's members may be larger than they are packed


def check_unpacked(archive: zipfile.ZipFile) -> None:
    """zipfile gives no more of a member than is declared here. Pixels stay compressed, so they do not count."""
    if (size := sum(max(0, one.file_size - one.compress_size) for one in archive.infolist())) > MOST_UNPACKED:
        raise TooLarge(
            f"the project's tables unpack to {size // 2**20} MB, and the limit is {MOST_UNPACKED // 2**20} MB"
        )


class Writer:
    """`progress` hears of `count` calls of `tiles`."""

    def __init__(self, archive: zipfile.ZipFile, count: int, progress: Progress | None) -> None:
        self.archive, self.done, self.count, self.progress = archive, 0, count, progress

    def tiles(self, name: str, data: Any, plane_axes: tuple[int, int], shape: tuple[int, ...] | None = None) -> None:
        """`shape` may leave out axes of length one. Colours, which come after the plane's axes, are not divided."""

        def report(done: float, total: float) -> None:
            if self.progress:
                self.progress(self.done + done / total, self.count)

        chunks = (*plane_tiles(data.shape, plane_axes)[: plane_axes[1] + 1], *data.shape[plane_axes[1] + 1 :])
        shape, highest = shape or tuple(data.shape), 0
        for place, tile, top in _packed(data, chunks, report):
            self.archive.writestr("/".join([name, "c", *map(str, _moved(place, data.shape, shape, 0))]), tile)
            highest = max(highest, int(top) if data.dtype.kind != "f" else 0)
        about = _metadata(Tiles(shape, data.dtype, chunks=_moved(chunks, data.shape, shape, 1)))
        self.archive.writestr(f"{name}/zarr.json", json.dumps(about | {"attributes": {"highest": highest}}))
        self.done += 1

    def arrays(self, folder: str, arrays: Mapping[str, np.ndarray]) -> None:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{folder}/{name}.npy")
            member.compress_type = zipfile.ZIP_DEFLATED
            with self.archive.open(member, "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)


class Reader:
    """zipfile checks each member's checksum. `count` is how many there were, in case the list of them is damaged."""

    def __init__(self, archive: zipfile.ZipFile, count: int) -> None:
        self.archive, self._under = archive, defaultdict[str, dict[str, zipfile.ZipInfo]](dict)
        if len(set(archive.namelist())) != count:
            raise ValueError("Members are missing.")
        for member in archive.infolist():
            archive.open(member).close()  # compares the two copies of its name
            folder, _, name = member.filename.rpartition("/" if member.filename.endswith(".npy") else "/c/")
            self._under[folder][name] = member

    def tiles(self, name: str) -> Any:
        """Only sizes and the type are taken from the metadata, so that a file cannot choose its codecs."""
        about, members = json.loads(self.archive.read(f"{name}/zarr.json")), self._under[name]
        items = ((tuple(map(int, key.split("/"))), self.archive.read(member)) for key, member in members.items())
        chunks, dtype = about["chunk_grid"]["configuration"]["chunk_shape"], np.dtype(about["data_type"])
        if dtype.kind not in "buif":
            raise ValueError(f"{name} holds {dtype}.")
        check_chunk(chunks, dtype)
        tiles = Tiles(about["shape"], dtype, chunks=chunks)
        if sum(member.file_size for member in members.values()) > MOST_IN_MEMORY:
            return _on_disk(tiles, items)
        tiles.add_packed(items, about.get("attributes", {}).get("highest"))
        return tiles

    def arrays(self, folder: str) -> dict[str, np.ndarray]:
        members = self._under[folder].items()
        return {name.removesuffix(".npy"): read_array(self.archive.open(member)) for name, member in members}

    def optional(self, name: str) -> bytes | None:
        return self.archive.read(name) if name in self.archive.namelist() else None


def _packed(data: Any, chunks: tuple[int, ...], progress: Progress) -> Iterator[tuple[Sequence[int], bytes, float]]:
    """The place, the compressed pixels and the highest value of each chunk that holds something."""
    if isinstance(data, Tiles) and data.chunks == chunks:
        for done, (place, packed) in enumerate(tiles := sorted(data.packed().items()), 1):
            yield place, packed, data.highest
            progress(done, len(tiles))
        return
    for box, pixels in filled_tiles(data, chunks, progress):
        tile = Tiles(pixels.shape, data.dtype, chunks=chunks)
        tile[...] = pixels
        yield (
            [side.start // n for side, n in zip(box, chunks, strict=True)],
            tile.packed()[(0,) * len(chunks)],
            tile.highest,
        )


def _moved(values: Sequence[Any], old: Sequence[int], new: Sequence[int], default: Any) -> tuple[Any, ...]:
    """A value for each axis of one shape, for another that differs only by axes of length one."""
    if [n for n in old if n != 1] != [n for n in new if n != 1]:
        raise ValueError(f"An array of shape {tuple(old)} does not fit one of {tuple(new)}.")
    kept = (value for value, n in zip(values, old, strict=True) if n != 1)
    return tuple(default if n == 1 else next(kept) for n in new)


def copy_into(zeros: Any, data: Any) -> Any:
    """Fill an empty array, whose shape may differ by axes of length one, and return it."""
    if isinstance(data, Tiles) and isinstance(zeros, Tiles) and data.dtype == zeros.dtype:
        move = partial(_moved, old=data.shape, new=zeros.shape)
        if move(data.chunks, default=1) == zeros.chunks:  # they can stay compressed
            zeros.add_packed(((move(place, default=0), tile) for place, tile in data.packed().items()), data.highest)
            return zeros
    for box, tile in filled_tiles(data):
        where = _moved(box, data.shape, zeros.shape, slice(0, 1))
        zeros[where] = tile.reshape(extent(where))
    return zeros


def _metadata(empty: Tiles) -> dict[str, Any]:
    return dict(empty.as_zarr().metadata.to_dict())


def _on_disk(empty: Tiles, chunks: Iterator[tuple[tuple[int, ...], bytes]]) -> Any:
    """A zarr array in a folder that goes when it does."""
    import zarr

    folder = Path(tempfile.mkdtemp(prefix="fixseg-"))
    (folder / "zarr.json").write_text(json.dumps(_metadata(empty)), encoding="utf-8")
    array = zarr.open_array(folder, mode="r")
    weakref.finalize(array, shutil.rmtree, folder, ignore_errors=True)
    for place, chunk in chunks:
        (path := folder.joinpath("c", *map(str, place))).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chunk)
    return array

"""Arrays in a project's zip file: large ones as zarr, and small ones as .npy."""

from __future__ import annotations

import json
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.format import read_array

from ..arrays.lazy import TooLarge, check_chunk
from ..progress import Progress
from .project_tiles import Packed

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
        tiles = Packed.of(data, plane_axes).reshaped(shape or tuple(data.shape))
        self.archive.writestr(f"{name}/zarr.json", json.dumps(tiles.zeros().metadata.to_dict()))
        for i, (place, tile) in enumerate(tiles.items, 1):
            if tile:
                self.archive.writestr("/".join([name, "c", *map(str, place)]), tile)
            if self.progress:
                self.progress(self.done + i / tiles.count, self.count)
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
        tiles = Packed(tuple(about["shape"]), tuple(chunks), dtype, items, len(members))
        return tiles.into(tiles.zeros(on_disk=sum(member.file_size for member in members.values()) > MOST_IN_MEMORY))

    def arrays(self, folder: str) -> dict[str, np.ndarray]:
        members = self._under[folder].items()
        return {name.removesuffix(".npy"): read_array(self.archive.open(member)) for name, member in members}

    def optional(self, name: str) -> bytes | None:
        return self.archive.read(name) if name in self.archive.namelist() else None

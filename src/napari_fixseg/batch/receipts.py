"""The note of what was written to a file, by which a rerun skips it, and replaces nothing that is someone's work."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ..files import LITTER, lineage_path, replacing

FORMAT, VERSION, FOLDER = "napari-fixseg receipt", 1, ".fixseg-done"
WEIGHTS = Path(__file__).parents[1] / "nets" / "weights"


def _files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, _, names in sorted(os.walk(path)):
        yield from filter(Path.is_file, (Path(folder, name) for name in sorted(names) if name.lower() not in LITTER))


def stamp(path: Path) -> str:
    """Changes whenever an input is written to, but not when it is moved. Hashing a plate of movies would take hours."""
    files = (*_files(path), *_files(lineage_path(path)))
    stats = [(str(one.relative_to(path.parent)), (stat := one.stat()).st_size, stat.st_mtime_ns) for one in files]
    return hashlib.sha256(repr(stats).encode()).hexdigest()


def content(path: Path) -> str:
    digest = hashlib.sha256()
    for one in _files(path):
        with one.open("rb") as file:
            digest.update(os.fsencode(one.relative_to(path)) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


@cache
def _program() -> str:
    return f"{metadata.version('napari-fixseg')} {content(WEIGHTS)}"


def hash_inputs(*inputs: object) -> str:
    """A checksum of all that a result depends on: these stamps and settings, and this version of the program."""
    return hashlib.sha256(repr((_program(), inputs)).encode()).hexdigest()


@dataclass(frozen=True)
class Receipt:
    """Of one output. It lies in a hidden folder beside it. Only a batch has an `inputs_hash`."""

    output: Path
    inputs_hash: str | None = None
    overwrite: bool = False

    @property
    def _path(self) -> Path:
        return self.output.parent / FOLDER / f"{self.output.name}.json"

    def _read(self) -> dict[str, Any]:
        try:
            about = dict(json.loads(self._path.read_bytes()))
        except (OSError, TypeError, ValueError):
            return {}
        return about if (about.get("format"), about.get("version")) == (FORMAT, VERSION) else {}

    def is_done(self) -> bool:
        """Whether the output is there, and came from the same inputs and settings."""
        about = self._read()
        whole = self.output.exists() and (lineage_path(self.output).exists() or not about.get("tracks"))
        return whole and about.get("basis", "") == self.inputs_hash

    def is_edited(self) -> bool:
        return self.output.exists() and bool(about := self._read()) and about.get("content") != content(self.output)

    def check(self) -> None:
        """That whatever has the output's name is an earlier result, just as it was written."""
        if self.overwrite or not any(one.stat().st_size for one in _files(self.output)):
            return
        about = self._read()
        if not about or (self.inputs_hash and about.get("basis") is None):
            writer = "a batch" if self.inputs_hash else "a command"
            raise FileExistsError(f"'{self.output}' is not known as the result of {writer}, so it is kept.")
        if self.is_edited():
            raise FileExistsError(f"'{self.output}' has been edited since it was written, so it is kept.")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Checks once more, since the work may have taken hours, and notes what the block writes."""
        self.check()
        yield self.output
        about = {
            "basis": self.inputs_hash,
            "content": content(self.output),
            "tracks": lineage_path(self.output).exists(),
        }
        with suppress(PermissionError):  # another user's, in a shared folder; the result then counts as someone's work
            self._path.parent.mkdir(exist_ok=True)
            with replacing(self._path) as draft:
                draft.write_text(json.dumps({"format": FORMAT, "version": VERSION, **about}), encoding="utf-8")

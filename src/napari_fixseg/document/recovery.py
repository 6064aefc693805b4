"""Copies of unsaved work, kept away from the user's files, and found again after a crash."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import platformdirs
import psutil

from ..files import replacing
from ..io.project import Project
from ..io.project.link import Link
from .segmentation import Segmentation
from .state import Document, SavedFile
from .storage import as_project, checked_link, from_project

WORK, IMAGE, ABOUT = "work.fixseg", "image.fixseg", "about.json"


def recovery_folder() -> Path:
    return Path(os.environ.get("FIXSEG_RECOVERY") or platformdirs.user_state_path("napari-fixseg", False) / "recovery")


def _owner(pid: int) -> list[float]:
    """A process's number may be used again, but not with the same time of birth."""
    with suppress(psutil.Error):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return [pid, round(process.create_time() - psutil.boot_time())]
    return []


class Keeper:
    """One document's folder. Call `snapshot` on the document's thread, and `write` and `discard` on one other."""

    def __init__(self, document: Document, folder: Path | None = None) -> None:
        self.document, self.folder = document, folder or recovery_folder() / uuid.uuid4().hex
        self.revision: int | None = None  # of the last snapshot
        self._pixels: tuple[Any, Link | None] = None, None

    def snapshot(self) -> Document | None:
        """None if there is nothing new."""
        if self.revision == self.document.history.revision:
            return None
        frozen, self.revision = self.document.snapshot(), self.document.history.revision
        return frozen

    def write(self, frozen: Document) -> None:
        """Pixels that are in no file are written once, and apart."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if self._pixels[0] is not frozen.layout.data:
            if (link := checked_link(frozen)) is None:
                Project(frozen.layout.picture).save(self.folder / IMAGE)
            self._pixels = frozen.layout.data, link
        link, file = self._pixels[1], frozen.file
        as_project(frozen, link or Link((self.folder / IMAGE,), None, None, np.zeros(1))).save(self.folder / WORK)
        about = {"name": frozen.name, "owner": _owner(os.getpid()), "linked": link is not None}
        saved = file and [
            str(file.path),
            file.stamp,
            file.embed,
            [one.name for one in file.segmentations],
        ]
        with replacing(self.folder / ABOUT) as draft:
            draft.write_text(json.dumps(about | {"file": saved}), encoding="utf-8")

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self._pixels = None, None


class Abandoned(NamedTuple):
    """Work whose program ended without saving it or giving it up."""

    folder: Path
    name: str
    time: float

    def recover(self, *, drawn: bool = False) -> tuple[Document, list[str]]:
        """The document, which counts as unsaved, and what the user should be told."""
        about, project = json.loads((self.folder / ABOUT).read_bytes()), Project.load(self.folder / WORK)
        if not about["linked"]:
            levels = Project.load(self.folder / IMAGE).image.levels
            project = replace(project, image=replace(project.image, levels=levels), link=None)
        document, notes = from_project(project, drawn=drawn)
        if about["file"]:
            path, stamp, embed, names = about["file"]
            here = {one.name: one for one in document.segmentations}
            held = (here.get(name) or Segmentation(name, None, document.layout) for name in names)
            document.file = SavedFile(Path(path), tuple(stamp), embed, tuple(held))
        document.history.revision += 1
        return document, notes

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def abandoned() -> list[Abandoned]:
    """The latest first."""
    found = []
    for path in recovery_folder().glob(f"*/{ABOUT}"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            about = json.loads(path.read_bytes())
            if about["owner"] != _owner(about["owner"][0]):
                found.append(Abandoned(path.parent, str(about["name"]), path.stat().st_mtime))
    return sorted(found, key=lambda one: -one.time)

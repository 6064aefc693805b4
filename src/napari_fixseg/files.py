"""Care with files: writing that cannot damage an earlier one, and reading that notices a change or names a fault."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

LITTER = ("thumbs.db", "desktop.ini", ".ds_store")  # what file browsers leave behind


def entries(folder: Path) -> list[Path]:
    """What someone put in a folder."""
    return [one for one in folder.iterdir() if one.name.lower() not in LITTER and not one.name.startswith("._")]


def check_target(path: Path, replaceable: Callable[[Path], bool] | None = None) -> None:
    """That `replacing` would accept this path."""
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write '{path}': there is no folder '{path.parent}'.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"Cannot write '{path}': the folder '{path.parent}' is read-only.")
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):  # a rename would not ask
        raise ValueError(f"Cannot write '{path}': it is write-protected.")
    if replaceable is None:
        if path.is_dir():
            raise ValueError(f"Cannot write the file '{path}': it is a folder.")
    elif path.is_file():
        raise ValueError(f"Cannot write the folder '{path}': it is a file.")
    elif path.is_dir() and entries(path) and not replaceable(path):
        raise ValueError(f"'{path}' holds more than an earlier result of this kind, so it is kept. Choose a new name.")


@contextmanager
def replacing(path: Path, replaceable: Callable[[Path], bool] | None = None) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block finishes.

    To write a folder, give `replaceable`, which says whether an existing folder is all of the format being written.
    Any other folder that has something in it is refused.
    """
    check_target(path, replaceable)
    name, path = path.name, path.resolve()  # so that a link stays a link
    with tempfile.TemporaryDirectory(prefix=".writing-", dir=path.parent) as folder:
        draft = Path(folder) / (name or path.name)
        yield draft
        check_target(path, replaceable)
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        if path.is_dir():
            _swap(draft, path)
        else:
            draft.replace(path)


def _swap(draft: Path, path: Path) -> None:
    """No system replaces a folder in one step. If the process dies in between, the earlier one lies beside it."""
    earlier = path.with_name(f"{path.name}.earlier{draft.parent.name.removeprefix('.writing')}")
    try:
        path.rename(earlier)
        draft.rename(path)
    finally:
        if not path.exists():
            earlier.rename(path)
    shutil.rmtree(earlier, ignore_errors=True)


def watch(file: Path | int) -> Callable[[], None]:
    """A check that a file, by its path or descriptor, is still as it is now. Lazy reads would mix two versions."""

    def version() -> tuple[int, int]:
        return (stat := os.stat(file)).st_size, stat.st_mtime_ns

    def check() -> None:
        if version() != first:
            raise ValueError("it has changed on disk since it was opened. Open it again.")

    first = version()
    return check


@contextmanager
def naming_errors(path: str | Path, part: str = "") -> Iterator[None]:
    """Decoders raise errors of every type on a damaged file, and none of them names it."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        if type(error) is ValueError and f"{Path(path).name}'" in str(error):
            raise
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise ValueError(f"Cannot read {part}'{path}': {cause}") from error


def lineage_path(labels: Path) -> Path:
    """Where the keyframes, lineage and confidence of a file of labels are kept."""
    return labels.with_name(f"{labels.name}.tracks.json")


def output_name(source: Path | str) -> str:
    """What an image's file or position is called in the names of its results."""
    if isinstance(source, str):
        return re.sub(r"[^\w-]+", "_", source)
    folder = source.is_dir() and source.suffix.lower() != ".zarr"
    return source.name if folder else re.sub(r"(?i)(\.ome)?\.\w+$", "", source.name)

"""Finding the objects of every image in a folder, and one table for them all."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from ..document import exchange, storage
from ..document.finding import FindJob, set_threshold
from ..document.measuring import measure
from ..document.state import Document
from ..files import output_name
from ..io.reading import SUFFIXES, positions
from ..io.tables import save_table
from ..progress import Progress, Stop
from ..settings import FIND_THRESHOLD
from .receipts import Receipt, hash_inputs, stamp

if TYPE_CHECKING:
    from ..nets.model import Model

TABLE, MODEL = "objects.csv", "model.safetensors"


class Results(NamedTuple):
    projects: list[Path]  # one for each image and position, to open and correct
    table: pd.DataFrame
    failures: list[str]  # each names its file
    rows: list[int]  # of each project in the table, where an image with no object has none


def apply_to_folder(
    folder: Path,
    out: Path,
    model: Model | None = None,
    *,
    threshold: float = FIND_THRESHOLD,
    channels: tuple[int, ...] | None = None,
    finished: Sequence[Document] = (),
    device: Any = None,
    progress: Progress | None = None,
) -> Results:
    """Write a project and labels for each image into `out`, a table of all objects, and the model.

    A bad file fails alone. A rerun skips what is done, keeps what was corrected, and brings the table up to date. If
    `progress` raises `Stop`, the table has the images that are done. An image that has a `finished` document, given
    as a snapshot, gets its labels from that.
    """
    if out.resolve() == folder.resolve():
        raise ValueError("The results need a folder of their own, or they would be taken for images next time.")
    failures, projects, tables = list[str](), [], {}
    images, settings = list(_images(folder, failures)), (model and model.fingerprint, threshold, channels)
    by_hand = {(one.link.paths[0].resolve(), one.link.position): one for one in finished if one.link}
    out.mkdir(parents=True, exist_ok=True)

    def report(done: float, total: float) -> None:
        if progress:
            progress(number + done / total, len(images))

    for number, (image, position, name) in enumerate(images):  # noqa: B007
        try:
            report(0, 1)
            receipt = Receipt(out / f"{name}.fixseg", hash_inputs(stamp(image), position, settings))
            if not receipt.is_done() and not receipt.is_edited():
                receipt.check()
                document = storage.open_image(image, position=position)
                if own := by_hand.get((image.resolve(), position)):
                    storage.restore(document, storage.as_project(own, None), model=False)
                else:
                    document.configure(channels=channels)
                    set_threshold(document, threshold)
                    if len((job := FindJob(document, model=model, device=device)(report)).found) < len(job.planes):
                        raise Stop
                with receipt.writing() as path:
                    storage.save(document, path)
            tables[image, position] = _collect(receipt.output, image, failures)
            projects.append(receipt.output)
        except (ValueError, OSError) as error:
            failures.append(f"{image.name}: {error}")
        except Stop:
            if not tables:
                raise
            break
    if not tables:
        raise ValueError(failures[0] if failures else f"There is no image in '{folder}'.")
    table = one_table(tables)
    _write(Receipt(out / TABLE), partial(save_table, table=table), failures)
    if model:  # once, since it is far larger than a project
        _write(Receipt(out / MODEL), model.save, failures)
    return Results(projects, table, failures, [len(one) for one in tables.values()])


def _images(folder: Path, failures: list[str]) -> Iterator[tuple[Path, str | None, str]]:
    """Each file and position, with a name for its results that no other has."""
    files = sorted(one for one in folder.iterdir() if one.suffix.lower() in SUFFIXES and one.name[0] not in ".~")
    stems = Counter(output_name(file).casefold() for file in files)
    for file in files:
        name = output_name(file) if stems[output_name(file).casefold()] == 1 else file.name
        try:
            found = positions(file)
            yield from ((file, one, f"{name}_{output_name(one)}") if found[1:] else (file, None, name) for one in found)
        except ValueError as error:
            failures.append(f"{file.name}: {error}")


def _collect(project: Path, image: Path, failures: list[str]) -> pd.DataFrame:
    """A project's table, and its labels as a file beside it, with whatever has been corrected since it was made."""
    labels = storage.open_project(project, image=image)[0].labels
    if labels is None:
        raise ValueError(f"The project '{project}' has no labels.")
    receipt = Receipt(project.with_suffix(".ome.tif"), hash_inputs(stamp(project)))
    if not receipt.is_done():
        _write(receipt, partial(exchange.write_labels, labels), failures)
    return measure(labels)


def _write(receipt: Receipt, save: Callable[[Path], object], failures: list[str]) -> None:
    try:
        with receipt.writing() as path:
            save(path)
    except (ValueError, OSError) as error:
        failures.append(str(error))


def one_table(tables: Mapping[tuple[Path, str | None], pd.DataFrame]) -> pd.DataFrame:
    """The tables of several files or positions. `file` is each one's path from the folder that holds them all."""
    root = os.path.commonpath([path.parent for path, _ in tables])
    keys = [(path.relative_to(root).as_posix(), position or "") for path, position in tables]
    table = pd.concat(tables.values(), keys=keys, names=["file", "position"]).reset_index(level=[0, 1])
    return table.drop(columns=[] if any(position for _, position in keys) else "position").reset_index(drop=True)

"""From a command's arguments to its jobs: which files go together, and whether the outputs are safe to write."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..batch.receipts import Receipt
from ..files import output_name
from .reporting import one_line

FIELD = re.compile(r"\{(name|folder|position)\}")
PAIRED = ("points", "labels", "edges", "walls")  # options whose file belongs to one image
EDGE_NAMES = ("learned", "step", "bright line", "dark line")
JOINING = ("train", "measure")  # commands that can make one output of several inputs
PROJECT, CTC = ".fixseg", "_res"
ARRAYS = (".tif", ".tiff", ".zarr")
ENDINGS = {
    "segment": (*ARRAYS, ".png", ".zip", PROJECT),
    "find": (*ARRAYS, ".png", ".zip", PROJECT),
    "propagate": (*ARRAYS, ".zip", PROJECT, CTC),
    "refine": (*ARRAYS, ".zip", PROJECT, CTC),
    "train": (".safetensors",),
    "measure": (".csv",),
}


@dataclass(frozen=True)
class InputFiles:
    """One position of an image, and the files that go with it, by option. Only `measure` can do without the image."""

    image: Path | None
    position: str | None
    files: Mapping[str, Path]

    @property
    def paths(self) -> list[Path]:
        return [*filter(None, [self.image]), *self.files.values()]

    def __str__(self) -> str:
        return f"{self.paths[0]}{'' if self.position is None else f' (position {self.position})'}"


@dataclass(frozen=True, eq=False)
class Job:
    """One run of a function. Only `train` and `measure` can have several sources."""

    command: str
    sources: tuple[InputFiles, ...]
    outputs: tuple[Path, ...]
    options: Mapping[str, Any]
    overwrite: bool = False
    inputs_hash: str | None = None  # in a batch

    @property
    def receipts(self) -> list[Receipt]:
        return [Receipt(output, self.inputs_hash, self.overwrite) for output in self.outputs]

    def __str__(self) -> str:
        return str(self.sources[0]) + (" and others" if self.sources[1:] else "")


class JobResult(NamedTuple):
    text: str
    failed: bool = False


def ending(path: Path) -> str:
    return CTC if path.name.lower().endswith(CTC) else path.suffix.lower()


def is_batch(outputs: Sequence[str]) -> bool:
    return any(map(FIELD.search, outputs))


def plan(arguments: Mapping[str, Any]) -> tuple[list[Job], list[tuple[str, str]]]:
    """The jobs, and for a batch the inputs that cannot be run, with the reason. Outputs that are unsafe raise."""
    options = dict(arguments)
    command, outputs, chosen = options.pop("command"), options.pop("out"), options.pop("position", None)
    overwrite = options.pop("overwrite", False)
    named = [name for name in (*PAIRED, "model") if name in options]
    patterns = {name: options.pop(name) for name in named if name != "edges" or options[name] not in EDGE_NAMES}
    images = options.pop("inputs", [])
    inputs, batch = _expanded(images or [patterns.pop("labels")]), is_batch(outputs)
    if unknown := [one for one in outputs if ending(Path(one)) not in ENDINGS[command]]:
        known = ", ".join(ENDINGS[command]).replace(CTC, CTC.upper())
        raise ValueError(f"Cannot tell a format from the name '{unknown[0]}'. For {command}, end it in {known}.")
    if len(inputs) > 1 and not batch and command not in JOINING:
        raise ValueError(f"There are {len(inputs)} inputs and one output. Put {{name}} in -o, for one output each.")
    each_position = chosen is None and any("{position}" in text for text in (*outputs, *patterns.values()))

    grouped, refused = dict[tuple[Path, ...], list[InputFiles]](), []
    for path in inputs:
        try:
            positions = _positions(path) if each_position else [chosen]
        except ValueError as error:
            if not batch:
                raise
            refused.append((str(path), one_line(error)))
            continue
        for position in positions:
            files = {name: _filled(pattern, path, position) for name, pattern in patterns.items()}
            source = (
                InputFiles(path, position, files) if images else InputFiles(None, position, {"labels": path, **files})
            )
            sources = _apart(source) if command == "train" and not options.get("movie") else [source]
            grouped.setdefault(tuple(_filled(one, path, position) for one in outputs), []).extend(sources)
    jobs = [Job(command, tuple(sources), paths, options, overwrite) for paths, sources in grouped.items()]
    _check_outputs(jobs)
    _check_pairs([source for job in jobs for source in job.sources])

    ready = []
    for job in jobs:
        missing = [path for source in job.sources for path in source.paths if not path.exists()]
        if not missing:
            ready.append(job)
        elif batch:
            refused.append((str(job), f"There is no file '{missing[0]}'."))
        else:
            raise ValueError(f"There is no file '{missing[0]}'.")
    return ready, refused


def _expanded(names: Sequence[str]) -> list[Path]:
    """Windows' shells leave wildcards to the program. A file that is named twice is one input."""
    found = (one for name in names for one in (not os.path.exists(name) and sorted(glob.glob(name))) or [name])
    return list(dict.fromkeys(Path(os.path.abspath(one)) for one in found))


def _positions(path: Path) -> Sequence[str | None]:
    from ..io.reading import positions

    return ["0"] if ending(path) == PROJECT else positions(path)


def _apart(source: InputFiles) -> list[InputFiles]:
    """A folder of images that are no stack, such as those of several sizes, each with the labels of its name."""
    from ..io.reading import frames_in, open_picture

    if not all(path.is_dir() for path in (source.paths[0], source.files["labels"])):
        return [source]
    images, labels = frames_in(source.paths[0]), {one.stem: one for one in frames_in(source.files["labels"])}
    try:
        open_picture(source.paths[0], position=source.position)
    except ValueError:
        if images and all(one.stem in labels for one in images):
            return [InputFiles(one, None, {**source.files, "labels": labels[one.stem]}) for one in images]
    return [source]


def _filled(pattern: str, path: Path, position: str | None) -> Path:
    """Absolute, because a cluster's workers start in other folders."""
    values = {"name": output_name(path), "folder": path.parent.name, "position": output_name(position or "")}
    return Path(os.path.abspath(FIELD.sub(lambda match: values[match[1]], pattern)))


def _keys(path: Path) -> Iterator[str]:
    """What tells a path, and then each folder above it. Case is ignored, as it is on the disks of most laptops."""
    path = path.resolve()
    return (str(one).casefold() for one in (path, *path.parents))


def _check_outputs(jobs: Sequence[Job]) -> None:
    read = {next(_keys(path)): path for job in jobs for source in job.sources for path in source.paths}
    holding = {key: path for path in read.values() for key in _keys(path)}
    written: dict[str, Job] = {}
    for job in jobs:
        if job.sources[1:] and job.command not in JOINING:
            _clash(job.outputs[0], *job.sources[:2])
        for output in job.outputs:
            own, *above = _keys(output)
            if own in read:
                raise ValueError(f"The output '{output}' is an input. Choose another name.")
            if other := holding.get(own) or next((read[key] for key in above if key in read), None):
                raise ValueError(f"The output '{output}' and the input '{other}' lie one inside the other.")
            if written.setdefault(own, job) is not job:
                _clash(output, written[own].sources[0], job.sources[0])


def _clash(output: Path, one: InputFiles, other: InputFiles) -> None:
    advice = "{position}" if one.paths[0] == other.paths[0] else "{name} or {folder}"
    raise ValueError(f"Both {one} and {other} would be saved as '{output}'. Put {advice} in -o.")


def _check_pairs(sources: Sequence[InputFiles]) -> None:
    """That no file of points or labels serves two images. One with the same positions may serve them all."""
    owners: dict[Path, InputFiles] = {}
    divided: dict[Path, bool] = {}
    for source in sources:
        for name in PAIRED:
            if not (path := source.files.get(name)) or (owner := owners.setdefault(path, source)) is source:
                continue
            same_file = owner.paths[0] == source.paths[0]
            if same_file and path not in divided:
                try:
                    divided[path] = name != "points" and len(_positions(path)) > 1
                except ValueError:
                    divided[path] = True  # it cannot be read, so its jobs fail and the others go on
            if not (same_file and divided[path]):
                advice = "{position}" if same_file else "{name} or {folder}"
                raise ValueError(f"'{path}' cannot belong to both {owner} and {source}. Put {advice} in --{name}.")

"""What each command does to a document. Each imports only what it needs, since torch and pandas take seconds."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any

from ..document import exchange, storage
from ..document.finding import FindJob, count_finds, mark_complete, set_threshold
from ..document.segmentation import Segmentation
from ..document.segmenting import SegmentJob
from ..document.stacks import PropagateJob, RefineJob
from ..document.state import Document
from ..document.teaching import TeachJob
from ..files import check_target
from ..io.ctc import check_ctc_path
from ..io.writing import SUFFIXES, check_labels_path
from ..progress import Progress
from ..timelapse.tracks import Tracks
from .jobs import CTC, PROJECT, InputFiles, Job, ending
from .opening import Opening
from .parser import TO_THE_END
from .reporting import Reporter

PATH_CHECKS = {CTC: check_ctc_path, **dict.fromkeys(SUFFIXES, check_labels_path)}
NETWORKS = {"find": "finder", "segment": "segment network", "timelapse": "timelapse network"}


def run(job: Job, reporter: Reporter, threads: int | None = None, device: str | None = None) -> None:
    for receipt in job.receipts:
        PATH_CHECKS.get(ending(receipt.output), check_target)(receipt.output)
        receipt.check()
    with Commands(job, reporter, threads, device) as commands:
        getattr(commands, job.command)()


class Commands(ExitStack):
    def __init__(self, job: Job, reporter: Reporter, threads: int | None, device: str | None) -> None:
        super().__init__()
        self.job, self.options, self.threads, self.say, self.stage = (
            job,
            job.options,
            threads,
            reporter.say,
            reporter.stage,
        )
        self.device = device or job.options.get("device")

    def segment(self) -> None:
        opening = self._open(self.job.sources[0])
        opening.add_points()
        document = opening.document
        self._prepare(document, networks=document.edges is None)
        if len(document.layout.leading) == 2:
            self.say(f"{document.layout.picture.axes}: a plane at a time.")
        job = SegmentJob(document)(self.stage("Segmenting"))
        self._save(document, job.labels)
        self.say(f"Objects outlined: {job.count}.")

    def find(self) -> None:
        document = self._open(self.job.sources[0]).document
        if "labels" in self.job.sources[0].files and not _labels(document).highest():
            raise ValueError("--labels holds no example. Leave it out to find the image's main kind of object.")
        set_threshold(document, self.options.get("threshold", document.threshold))
        self._prepare(document)
        labels = FindJob(document, device=self.device)(self.stage("Finding")).labels
        self._save(document, labels)
        self.say(f"Objects found: {sum(count_finds(labels, index)[0] for index in labels.records)}.")

    def propagate(self) -> None:
        document = self._open(self.job.sources[0]).document
        job = PropagateJob(document, labels := _labels(document), **self._stack_options(document))
        table = job(self.stage("Propagating")).table
        self._save(document, labels)
        doubts = sum(len(Tracks(None, one).doubtful()) for one in job.tables.values())
        divisions = len(set(labels.parents.values()))
        self.say(f"Objects: {table.label.nunique()}. Divisions: {divisions}. Doubtful stretches: {doubts}.")

    def refine(self) -> None:
        document = self._open(self.job.sources[0]).document
        given = _labels(document)
        if document.layout.leading:
            result = RefineJob(document, given, **self._stack_options(document))(self.stage("Refining")).result
        else:  # a movie of one frame
            from ..timelapse.api import refine

            self._prepare(document)
            image, options = document.layout.image((), document.channels).read()[None], self._given("frames", "ids")
            better = refine(
                image, given.data[...][None], channel_axis=1, model=document.model, device=self.device, **options
            )[0]
            result = document.attach(document.new_labels(None, better))
        document.detach(given)  # or a later command would take those from the project
        document.labels, result.role = result, ""
        self._save(document, result)

    def train(self) -> None:
        documents = [self._open(source).document for source in self.job.sources]
        self._prepare(documents[0])
        for document in documents if self.options.get("complete") else ():
            for index in filter(_labels(document).masks, document.layout.planes()):
                mark_complete(document, _labels(document), index)
        pairs = [(document, _labels(document)) for document in documents]
        job = TeachJob(pairs, movie=self.options.get("movie", False), device=self.device, **self._given("seconds"))
        job.run(self.stage("Teaching"))
        for path, _ in self._outputs():
            job.model.save(path)
        report = job.model.report
        self.say(f"Objects: {report['objects']}, of which {report['held_back']} were held back for scoring.")
        for name, network in NETWORKS.items():
            if scores := report.get(name):
                kept = "" if scores["improved"] else ", so it is left as it was"
                self.say(f"Score of the {network}: {scores['before']:.3f} to {scores['after']:.3f}{kept}.")

    def measure(self) -> None:
        from ..batch.folder import one_table
        from ..document.measuring import measure
        from ..io.tables import save_table

        sources, tables, given = self.job.sources, {}, self._given("spacing", "unit", "interval", "time_unit")
        for number, source in enumerate(sources):
            labels = _labels(document := self._open(source).document)
            picture, progress = document.layout.picture, self.stage("Measuring", number, len(sources))
            if picture.size("Z") > 1:
                self.say(f"{picture.axes}: a volume at a time, in which an id is one object.")
                if "spacing" not in given and "X" in picture.steps and "Z" not in picture.steps:
                    self.say("The file has no step along Z, so sizes are in pixels. Give --spacing Z,Y,X and --unit.")
            table = measure(labels, intensities=bool(source.image), progress=progress, **given)
            tables[source.paths[0], source.position] = table
        table = one_table(tables) if sources[1:] else table
        for path, saving in self._outputs():
            save_table(path, table, progress=saving)
        self.say(f"Rows: {len(table)}.")

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def _open(self, source: InputFiles) -> Opening:
        """And refuse, before the work, an output that cannot hold its result."""
        opening = Opening(self.job, source, self.say)
        layout, endings = opening.document.layout, set(map(ending, self.job.outputs))
        if ".png" in endings and (planes := prod(layout.counts)) > 1:
            raise ValueError(f"A PNG holds one plane, and {source} has {planes}. End -o in .tif or .zarr.")
        if CTC in endings and not (axes := layout.picture.overlaid(layout.zeros()).squeezed().axes).startswith("T"):
            raise ValueError(f"The Cell Tracking Challenge's layout is for TYX or TZYX, not {axes}.")
        return opening

    def _prepare(self, document: Document, *, networks: bool = True) -> None:
        """Load the model. Threads are limited only until the job ends: a cluster's worker may go on to other work."""
        if (path := self.job.sources[0].files.get("model")) or networks:
            from ..nets.model import Model  # and so torch, whose threads are limited below

            if path:
                document.use_model(Model.load(path))
        for module, getter, setter in (
            ("cv2", "getNumThreads", "setNumThreads"),
            ("torch", "get_num_threads", "set_num_threads"),
        ):
            if self.threads and (library := sys.modules.get(module)):
                self.callback(getattr(library, setter), getattr(library, getter)())
                getattr(library, setter)(self.threads)

    def _stack_options(self, document: Document) -> dict[str, Any]:
        layout, options = document.layout, self._given("frames", "ids")
        count = layout.counts[layout.along]
        if "frames" in options and options["frames"].stop == TO_THE_END:
            options["frames"] = range(options["frames"].start, count)
        if len(layout.stacks()) > 1:
            how = "a volume at a time, each along Z" if layout.along_z else "a plane at a time, each through time"
            self.say(f"{layout.picture.axes}: {how}.")
        self._prepare(document)
        return options | {"device": self.device}

    def _outputs(self) -> Iterator[tuple[Path, Progress]]:
        for receipt in self.job.receipts:
            with receipt.writing() as path:
                yield path, self.stage(f"Saving {path.name}")

    def _save(self, document: Document, labels: Segmentation) -> None:
        for path, progress in self._outputs():
            if ending(path) == PROJECT:
                storage.save(document, path, progress)
            else:
                exchange.write_labels(labels, path, ctc=ending(path) == CTC, progress=progress)


def _labels(document: Document) -> Segmentation:
    assert document.labels is not None
    return document.labels

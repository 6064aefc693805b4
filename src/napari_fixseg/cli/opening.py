"""A job's files as a document. Options come first, then what a project or an earlier run stored, then the files."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from functools import partial

import numpy as np

from ..arrays import check_shape
from ..document import exchange, storage
from ..document.editing import set_points, use_labels
from ..document.state import Document, EdgeMap, Edges, Points
from ..io.lineage import read_lineage
from ..io.picture import Picture
from ..io.points import gives_planes, read_points
from ..io.project import EDGE_MAP, WALLS, Project
from ..io.project.link import Link, sample_of
from ..io.reading import open_labels, open_picture, positions
from ..settings import CutSettings
from .jobs import PROJECT, InputFiles, Job, ending

CHOOSERS = {"T": "frame", "Z": "slice"}  # the option that picks a plane along each axis


class Opening:
    """`document` has the image, and any labels as its own."""

    def __init__(self, job: Job, source: InputFiles, say: Callable[[str], None]) -> None:
        self.command, self.options, self.source, self.say = job.command, job.options, source, say
        self.files = {name: path for name, path in source.files.items() if ending(path) != PROJECT}
        self.project, self.position, masks = self._project(), source.position, self.files.get("labels")
        if self.project and self.project.link and self.position is None:
            self.position = self.project.link.position
        stored = read_lineage(masks).along if masks else ""
        along = "TZ"[self.options["along_z"]] if "along_z" in self.options else stored

        picture, link = self._picture(along), None
        if job.command == "propagate" and len(picture.label_shape) == 2:  # before the labels' shape is blamed
            raise ValueError(f"{source} is a single image ({picture.axes}): this needs a movie or a z-stack.")
        if job.command == "measure" and source.image and masks:  # their steps count where the image has none
            picture = picture.calibrated(open_labels(masks, position=self.position, like=picture).steps | picture.steps)
        if source.image and PROJECT in map(ending, job.outputs):
            link = Link((source.image,), self.position, self.options.get("axes"), sample_of(picture.data, picture.axes))

        self.document = document = Document(picture, link=link)
        if self.project:
            needs_model = job.command != "measure" and "model" not in self.files
            for note in storage.restore(document, self.project, model=needs_model):
                say(note)
        if along and along in picture.axes:
            document.set_image(picture, picture.axes.index(along))
        if masks or "labels" not in source.files:
            document.labels = None  # a project that is given for its points has them cut anew
        if masks:
            chosen, copy = partial(self._chosen, masks), job.command in ("segment", "find", "propagate")
            use_labels(document, exchange.read_labels(document, masks, self.position, plane_along=chosen, copy=copy))

    def _project(self) -> Project | None:
        """That of --points, with the labels of that of --labels in place of its own."""
        paths = self.source.files
        given = {name: Project.load(paths[name]) for name in ("points", "labels") if name in paths.keys() - self.files}
        if (labelled := given.get("labels")) and labelled.labels is None:
            raise ValueError(f"The project '{paths['labels']}' has no labels.")
        if not (project := given.get("points")):
            return labelled
        overlays = [one for one in project.overlays if one is not project.labels]
        if labelled and labelled.labels:
            check_shape(f"'{paths['labels']}'", labelled.image.label_shape, project.image.label_shape)
            overlays.append(replace(labelled.labels, role="labels"))
        return replace(project, overlays=tuple(overlays))

    def _picture(self, letter: str) -> Picture:
        """`letter` says what a lone stack axis is, since files are often wrong about time and depth."""
        image, project, axes = self.source.image, self.project, self.options.get("axes")
        if image and ending(image) == PROJECT:
            raise ValueError(f"'{image}' is a project: give it to --points or --labels, and name its image first.")
        if image:
            picture = open_picture(image, position=self.position, axes=axes)
            if project:
                if project.link and not project.link.is_of(image, self.position, project.image):
                    self.say(f"Note: {self.source} is not the image that the project was made on.")
                picture = storage.as_viewed(picture, project.image, keep_axes=bool(axes))
            elif picture.maybe_frames and not axes and self._needs_frames(picture):
                picture = picture.renamed("TYX")
        else:
            picture = project.image if project else open_labels(self.files["labels"], position=self.position)
            axes = (axes or "").upper()
            if axes and (len(set(axes)) < len(axes) or axes.replace("Z", "T") != picture.axes.replace("Z", "T")):
                raise ValueError(f"--axes {axes} does not fit labels with the axes {picture.axes}.")
            picture = picture.renamed(axes) if axes else picture
        stacks = [axis for axis in picture.axes if axis in "TZ" and picture.size(axis) > 1]
        if axes or not letter or len(stacks) != 1 or stacks == [letter]:
            return picture
        return picture.renamed(picture.axes.translate(str.maketrans("TZ", "ZT")))

    def _needs_frames(self, picture: Picture) -> bool:
        """Whether the job makes sense only if a few unnamed planes are a stack, and not the channels of one image."""
        if self.command == "propagate" or self.options.keys() & CHOOSERS.values() or self.options.get("along_z"):
            return True
        if "labels" in self.files:
            return open_labels(self.files["labels"], position=self.position).label_shape == tuple(picture.data.shape)
        return "points" in self.files and gives_planes(self.files["points"])

    def _chosen(self, path: object, axis: int) -> int:
        """The plane along an axis of the image that a file says nothing about."""
        picture = self.document.layout.picture
        name, count = CHOOSERS.get(picture.axes[axis], "slice"), picture.data.shape[axis]
        if count == 1:
            return 0
        if name in self.options:
            if self.options[name] >= count:
                raise ValueError(f"--{name} is {self.options[name]}, but the {name}s run from 0 to {count - 1}.")
            return int(self.options[name])
        if self.command == "propagate" and name == "frame" and 0 in self.options.get("frames", [0]):
            self.say(f"'{path}' is taken as the first frame's. --frame names another.")
            return 0
        other = ", or --axes CYX if they are channels" if len(picture.axes) == 3 and not picture.units[axis] else ""
        raise ValueError(
            f"'{path}' does not say which of the {count} {name}s it belongs to. Give --{name}, from 0{other}."
        )

    def add_points(self) -> None:
        """With the settings and edges that they are to be cut by."""
        document, stored, names = self.document, {}, [setting.name for setting in fields(CutSettings)]
        if path := self.files.get("points"):
            table = read_points(path, document.layout.picture, units=self.options.get("units"))
            for axis, values in zip(document.layout.spatial, table.coordinates.T, strict=True):
                if (unknown := np.isnan(values)).any():
                    values[unknown] = self._chosen(path, axis)
            ids = -1 - np.arange(len(table.coordinates)) if table.objects is None else table.objects
            set_points(document, Points(table.coordinates, ids.astype(int)))
            stored = table.settings
        if not len(document.points):
            raise ValueError(f"There is no point in '{self.source.files['points']}'.")
        chosen = {name: value for name, value in {**stored, **self.options}.items() if name in names}
        edges = self._edges(str(stored.get("edges", "Learned")))
        document.configure(settings=replace(document.settings, **chosen), edges=edges)

    def _edges(self, stored: str) -> Edges:
        document = self.document
        if path := self.files.get("walls"):
            walls = open_labels(path, position=self.position, like=document.layout.picture)
            check_shape(f"'{path}'", walls.data.shape, document.layout.shape)
            return document.attach(document.new_labels(WALLS, walls.data))
        if path := self.files.get("edges"):
            data = open_picture(path, position=self.position if len(positions(path)) > 1 else None).data
            check_shape(f"'{path}'", data.shape, document.layout.shape)
            return EdgeMap(EDGE_MAP, data)
        if name := self.options.get("edges"):
            return None if name == "learned" else name
        if self.project:
            return document.edges
        if stored == "Learned" or stored.startswith("Filter: "):
            return stored.partition(": ")[2] or None
        raise ValueError(f"These points were cut on the layer '{stored}'. Give its file with --edges or --walls.")

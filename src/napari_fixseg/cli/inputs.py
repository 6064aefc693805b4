"""A source's files, opened: the image as planes and stacks, and the points or labels on it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays.lazy import lazily, stacked
from ..features.plane import Frames, Plane, Stack, as_plane
from ..files import lineage_path
from ..io.picture import Picture
from ..io.points import FilePoints, gives_planes, read_points
from ..io.reading import open_labels, open_picture
from . import projects
from .jobs import PROJECT, InputFiles, Job, ending
from .record import Index, Record

CHOOSERS = {"T": "frame", "Z": "slice"}  # the option that picks a plane along each axis


class Inputs:
    """Options come first, then what a project or earlier run stored, then what the files say."""

    def __init__(self, job: Job, source: InputFiles, say: Callable[[str], None]) -> None:
        self.command, self.options, self.source = job.command, job.options, source
        self.position, self.axes, self._say = source.position, job.options.get("axes"), say
        files = {name: path for name, path in source.files.items() if name in ("points", "labels")}
        self._projects = {name: projects.load(path) for name, path in files.items() if ending(path) == PROJECT}
        self.project = self._projects.get("points" if "points" in files else "labels")
        if "labels" in self._projects:
            self.record = projects.record_of(self._projects["labels"])
        else:
            self.record = Record.of(files["labels"]) if "labels" in files else Record()
        self.picture = self._picture()
        self.frame = self.picture.overlaid(None)  # the axes and calibration of labels
        self.lead, self.shape = self.frame.axes[:-2], self.picture.label_shape
        if len(self.lead) == 1:
            self.record = replace(self.record, along=self.lead)
        stored = self.record.along if self.record.tables else self.project and projects.along(self.project)
        wanted = "Z" if self.options.get("along_z", stored == "Z") else "T"
        self.along = wanted if wanted in self.lead else self.lead

    def _picture(self) -> Picture:
        image, project = self.source.image, self.project
        if image and ending(image) == PROJECT:
            raise ValueError(f"'{image}' is a project: give it to --points or --labels, and name its image first.")
        if project and project.link and self.position is None:
            self.position = project.link.position
        if image:
            picture = open_picture(image, position=self.position)
        elif project:
            picture = projects.image_of(project)
        else:
            picture = open_labels(self.source.files["labels"], position=self.position)
        if image and project:
            picture = projects.as_viewed(picture, project)
            if projects.made_on_another(project, image, self.position):
                self._say(f"Note: {self.source} is not the image that the project was made on.")
        if self.axes:
            return open_picture(image, position=self.position, axes=self.axes) if image else _as(picture, self.axes)
        if picture.maybe_frames and self._needs_frames(picture):
            picture = replace(picture, axes="TYX")
        # Files are often wrong about whether a plain stack is time or depth.
        lead, letter = picture.overlaid(None).axes[:-2], self.record.along if self.record.tables else ""
        letter = "TZ"[self.options["along_z"]] if "along_z" in self.options else letter
        return _as(picture, picture.axes.replace(lead, letter)) if letter and len(lead) == 1 else picture

    def _needs_frames(self, picture: Picture) -> bool:
        """Whether the job makes sense only if a few unnamed planes are a stack, and not the channels of one image."""
        files = self.source.files
        if self.command == "propagate" or self.options.keys() & CHOOSERS.values() or self.options.get("along_z"):
            return True
        if "labels" in files and "labels" not in self._projects:
            return open_labels(files["labels"], position=self.position).label_shape == tuple(picture.data.shape)
        return "points" in files and not self.project and gives_planes(files["points"])

    def plane(self, index: Index) -> Plane:
        axes = self.picture.axes
        at = {axes.index(letter): i for letter, i in zip(self.lead, index, strict=True)}
        return as_plane(Plane(self.picture.data, axes.index("Y"), axes.index("X"), self.picture.channel_axis, at))

    def stack(self, index: Index) -> Stack:
        return Stack(self.plane(index), self.picture.axes.index(self.along))

    def stacks(self, data: Any, along: str = "") -> Mapping[Index, Frames]:
        """An array of the labels' shape, as a stack for each plane along the other axis, by its first plane."""
        if not self.lead:
            raise ValueError(f"{self.source} is a single image ({self.picture.axes}): this needs a movie or a z-stack.")
        axis = self.lead.index(along or self.along)
        counts = [1 if i == axis else count for i, count in enumerate(self.shape[:-2])]
        return {first: Frames(Stack(plane_of(data, first), axis)) for first in np.ndindex(*counts)}

    def _chosen(self, letter: str, what: str) -> int:
        """The plane along an axis that a file says nothing about."""
        name, count = CHOOSERS[letter], self.shape[self.lead.index(letter)]
        if name not in self.options:
            if self.command == "propagate" and letter == "T" and 0 in self.options.get("frames", [0]):
                self._say(f"{what} is taken as the first frame's. --frame names another.")
                return 0
            bare = len(self.picture.axes) == 3 and not self.frame.units[0]
            other = ", or --axes CYX if they are channels" if bare else ""
            raise ValueError(
                f"{what} does not say which of the {count} {name}s it belongs to. Give --{name}, from 0{other}."
            )
        if self.options[name] >= count:
            raise ValueError(f"--{name} is {self.options[name]}, but the {name}s run from 0 to {count - 1}.")
        return int(self.options[name])

    def points(self) -> FilePoints:
        """With every coordinate given."""
        path = self.source.files["points"]
        if project := self._projects.get("points"):
            return projects.points_of(project)
        points = read_points(path, self.picture, units=self.options.get("units"))
        for letter, values in zip(self.lead, points.coordinates.T, strict=False):
            if (unknown := np.isnan(values)).any():
                values[unknown] = self._chosen(letter, f"'{path}'")
        return points

    @cached_property
    def masks(self) -> Picture:
        """The file of --labels, of the image's shape without its channels. Any record beside it is its own."""
        path = self.source.files["labels"]
        if project := self._projects.get("labels"):
            if project.labels is None:
                raise ValueError(f"The project '{path}' has no labels.")
            return replace(self.frame, levels=(projects.fitted(project.labels.data, self.shape),))
        masks = self.picture
        if self.source.image:
            masks = self._filled_out(open_labels(path, position=self.position, like=self.picture))
        if self.record.tables and not self.record.describes(self.stacks(masks.data, self.record.along)):
            raise ValueError(
                f"'{lineage_path(path)}' describes other labels than those in '{path.name}'. "
                "Delete it, and every mask will count as a keyframe."
            )
        return masks

    def _filled_out(self, own: Picture) -> Picture:
        """Labels of one plane or volume, with the others blank."""
        path, data = self.source.files["labels"], own.data
        if not (missing := self.lead[: len(self.shape) - len(own.axes)]):
            return own
        if not self.frame.axes.endswith(own.axes):
            raise ValueError(f"'{path}' has the axes {own.axes}, and the image has {self.picture.axes}.")
        at = tuple(self._chosen(letter, f"'{path}'") for letter in missing)
        blank = lazily(np.broadcast_to(np.zeros((), data.dtype), data.shape))
        whole = stacked(self.shape[: len(at)], data.shape, data.dtype, lambda place: data if place == at else blank)
        return replace(self.frame, levels=(whole,))

    def tables(self) -> dict[Index, Any]:
        """The record, brought up to date with the labels."""
        return self.record.updated(self.stacks(self.masks.data, self.record.along)) if self.record.tables else {}


def plane_of(data: Any, index: Index) -> Plane:
    """Of an array of the labels' shape."""
    return Plane(data, len(index), len(index) + 1, None, dict(enumerate(index)))


def _as(picture: Picture, axes: str) -> Picture:
    """With other names for its stack axes. A step in time is no step in depth."""
    axes = axes.upper()
    if len(set(axes)) < len(axes) or axes.replace("Z", "T") != picture.axes.replace("Z", "T"):
        raise ValueError(f"--axes {axes} does not fit labels with the axes {picture.axes}.")
    kept = [new == old for new, old in zip(axes, picture.axes, strict=True)]
    scale = tuple(step if same else 1.0 for step, same in zip(picture.scale, kept, strict=True))
    units = tuple(unit if same else None for unit, same in zip(picture.units, kept, strict=True))
    return replace(picture, axes=axes, scale=scale, units=units)

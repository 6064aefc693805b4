"""What a project's file holds, and reading and writing it."""

from __future__ import annotations

import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata, resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...arrays.lazy import TooLarge
from ...files import replacing
from ...progress import Progress
from ...settings import FIND_THRESHOLD, CutSettings
from ..picture import Picture, check_size
from .archive import Reader, Writer, check_unpacked
from .link import Link

if TYPE_CHECKING:
    import pandas as pd

FORMAT, VERSION, SUFFIX = "napari-fixseg project", 2, ".fixseg"
WALLS, EDGE_MAP = "walls", "edge map"  # the roles of an overlay that the cut takes its edges from


def shipped_fingerprint() -> int:
    """A checksum of the weights in the package, taken without loading torch."""
    files = sorted((resources.files("napari_fixseg") / "nets" / "weights").iterdir(), key=lambda file: file.name)
    return zlib.crc32(b"".join(file.read_bytes() for file in files if file.name.endswith(".safetensors")))


def _versions() -> dict[str, str]:
    versions = {}
    for name in ("napari-fixseg", "napari", "numpy", "opencv-python-headless", "PyMaxflow", "scikit-learn", "torch"):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@dataclass(frozen=True, eq=False)
class Overlay:
    """Labels, or a supplied edge map.

    Attributes
    ----------
    data : array
        Of the image's shape without its channels. Held compressed, once loaded.
    role : str
        "labels" for those that the points belong to, "refined", "walls", "edge map", or "" for any other labels.
    tables : dict of DataFrame
        The table of `Tracks` for each propagated stack, by the index of its first plane: (0,) in a plain movie.
    objects : dict of arrays
        Who made each object and from what, the lineage, and the regions that are complete.
    looks : dict
        How the viewer shows it.
    """

    name: str
    data: Any
    role: str = ""
    tables: Mapping[tuple[int, ...], pd.DataFrame] = field(default_factory=dict)
    objects: Mapping[str, np.ndarray] = field(default_factory=dict)
    looks: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Project:
    """An image and the work on it.

    Attributes
    ----------
    image : Picture
        Its axes and calibration are the viewer's; Q is an axis with no role. With a `link`, the pixels are not in
        the project, and are blank once loaded: `open_image` gives the real ones.
    frame_axis : int or None
        The axis of the image that labels are carried along: time if its letter is T, and depth if it is Z.
    points : (N, axes without channels) floats
        In pixels.
    ids : (N,) integers
        0 is background. Equal negative numbers are one object that has not been cut yet, and so has no id.
    edge_filter : str or None
        See `edges`.
    model : bytes or None
        A model file, or None for the shipped model, which `shipped` then identifies.
    view, arrays : dict
        What only the viewer needs, as JSON and as arrays: the transform, the contrast, the frame in view.
    channels : tuple of int or None
        Those that are used, or None for all.
    threshold : float
        The confidence from which finds are in the labels.
    """

    image: Picture
    link: Link | None = None
    frame_axis: int | None = None
    points: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    ids: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    settings: CutSettings = field(default_factory=CutSettings)
    edge_filter: str | None = None
    overlays: tuple[Overlay, ...] = ()
    model: bytes | None = None
    shipped: int = field(default_factory=shipped_fingerprint)
    view: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=_versions)
    channels: tuple[int, ...] | None = None
    threshold: float = FIND_THRESHOLD

    @property
    def labels(self) -> Overlay | None:
        """The labels that the points belong to, or else the topmost."""
        found = [one for one in reversed(self.overlays) if one.role not in (WALLS, EDGE_MAP)]
        return min(found, key=lambda one: one.role != "labels", default=None)

    @property
    def edges(self) -> Any:
        """For `segment`: None for learned edges, a filter's name, or a lazy map of the labels' shape."""
        for overlay in self.overlays:
            if overlay.role == WALLS:
                import dask.array

                return dask.array.from_array(overlay.data, name=False) != 0
            if overlay.role == EDGE_MAP:
                return overlay.data
        return self.edge_filter

    def open_image(self, path: str | os.PathLike[str] | None = None) -> Picture:
        """The image with its pixels, from where it was or from `path`. ValueError says if it is missing or differs."""
        if self.link is None:
            return self.image
        return replace(self.image, levels=self.link.find(self.image, None if path is None else Path(path))[1])

    @contextmanager
    def model_file(self) -> Iterator[Path | None]:
        """The model as a file that lasts for the block, or None for the shipped one."""
        if self.model is None:
            yield None
            return
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "model.safetensors").write_bytes(self.model)
            yield path

    def save(self, path: str | os.PathLike[str], *, progress: Progress | None = None) -> None:
        """Write the file. An earlier one stays whole unless this finishes; `progress` may raise, to cancel."""
        path, image = Path(path), self.image
        shape, levels = image.label_shape, () if self.link else image.levels
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            out = Writer(archive, len(self.overlays) + len(levels), progress)
            for i, level in enumerate(levels):
                out.tiles(f"image/{i}", level, (image.axes.index("Y"), image.axes.index("X")))
            overlays = []
            for i, one in enumerate(self.overlays):
                # The viewer's labels may keep the channels as an axis of length one.
                axes = image.axes if len(one.data.shape) > len(shape) else image.overlaid(None).axes
                out.tiles(f"overlays/{i}/data", one.data, (axes.index("Y"), axes.index("X")), shape)
                out.arrays(f"overlays/{i}/objects", one.objects)
                for j, table in enumerate(one.tables.values()):
                    out.arrays(f"overlays/{i}/tables/{j}", {str(name): table[name].to_numpy() for name in table})
                overlays.append({"name": one.name, "role": one.role, "stacks": list(one.tables), "looks": one.looks})
            points = {"coordinates": np.reshape(self.points, (len(self.ids), len(shape))), "ids": self.ids}
            out.arrays("points", points)
            out.arrays("link", {"sample": self.link.sample} if self.link else {})
            out.arrays("view", self.arrays)
            if self.model is not None:
                archive.writestr("model.safetensors", self.model)
            about = {
                "format": FORMAT,
                "version": VERSION,
                "versions": self.versions,
                "image": {name: getattr(image, name) for name in ("name", "axes", "scale", "units", "channel_names")}
                | {"shape": image.data.shape, "dtype": np.dtype(image.data.dtype).name, "levels": len(levels)},
                "link": self.link and self.link.written(path.parent),
                "frame_axis": self.frame_axis,
                "settings": asdict(self.settings),
                "edge_filter": self.edge_filter,
                "overlays": overlays,
                "shipped": self.shipped,
                "view": self.view,
                "channels": self.channels,
                "threshold": self.threshold,
                "members": len(archive.namelist()) + 1,
            }
            archive.writestr("project.json", json.dumps(about, indent=1, default=lambda value: value.tolist()))
            check_unpacked(archive)  # or it could not be opened again

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Project:
        """Read a file that `save` wrote, and check all of it. Nothing in it is run, and the image is not opened."""
        try:
            with Path(path).open("rb") as file:
                return cls._read(file, Path(path).parent)
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot open {os.fspath(path)}: {getattr(error, 'strerror', None) or error}.") from error

    @classmethod
    def _read(cls, file: Any, folder: Path) -> Project:
        try:
            with zipfile.ZipFile(file) as archive:
                check_unpacked(archive)
                about = json.loads(archive.read("project.json"))
                if about["format"] == FORMAT and about["version"] <= VERSION:
                    return cls._parse(about, Reader(archive, about["members"]), folder)
        except (MemoryError, TooLarge):
            raise
        except Exception as error:  # each of zipfile, zlib, NumPy and zarr has its own kinds
            raise ValueError("it is damaged, or not a project file") from error
        if about["format"] != FORMAT:
            raise ValueError("it is another program's file")
        raise ValueError(f"its format is version {about['version']}, so it needs a newer napari-fixseg")

    @classmethod
    def _parse(cls, about: dict[str, Any], read: Reader, folder: Path) -> Project:
        import pandas as pd  # here, since it is slow to import and a link needs none

        described, points = about["image"], read.arrays("points")
        check_size(described["shape"], described["axes"])
        link = about["link"] and Link.read(about["link"], folder, read.arrays("link")["sample"])
        levels = tuple(read.tiles(f"image/{i}") for i in range(described["levels"]))
        blank = np.broadcast_to(np.zeros((), described["dtype"]), described["shape"])
        scale, units, channels = (tuple(described[name]) for name in ("scale", "units", "channel_names"))
        overlays = tuple(
            Overlay(
                one["name"],
                read.tiles(f"overlays/{i}/data"),
                one["role"],
                {
                    tuple(stack): pd.DataFrame(read.arrays(f"overlays/{i}/tables/{j}"))
                    for j, stack in enumerate(one["stacks"])
                },
                read.arrays(f"overlays/{i}/{'objects' if about['version'] > 1 else 'ledger'}"),
                one["looks"],
            )
            for i, one in enumerate(about["overlays"])
        )
        return cls(
            Picture(levels or (blank,), described["axes"], scale, units, described["name"], channels),
            link,
            points=points["coordinates"],
            ids=points["ids"],
            settings=CutSettings(**about["settings"]),
            overlays=overlays,
            model=read.optional("model.safetensors"),
            arrays=read.arrays("view"),
            channels=tuple(map(int, about.get("channels") or ())) or None,
            threshold=float(about.get("threshold", FIND_THRESHOLD)),
            **{name: about[name] for name in ("frame_axis", "edge_filter", "shipped", "view", "versions")},
        )

"""A model, which is all the networks together, and its file."""

from __future__ import annotations

import json
import os
import threading
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from functools import cache, cached_property, reduce
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from ..files import replacing
from .clicks import ClickNet
from .finder import FinderNet
from .guided import GuidedNet, SmallNet
from .paper import Paper, PaperNet
from .pspnet import pretrained, resnet_shape
from .unet import for_inference

FORMAT, VERSION = "napari-fixseg model", 3  # 2 added the paper configuration, and 3 the finder and the checksum
SHIPPED = Path(__file__).with_name("weights") / "small.safetensors"
NETS: dict[str, Any] = {
    "clicks": ClickNet,
    "guided": lambda **config: (PaperNet if "paper" in config else SmallNet)(**config),
    "finder": FinderNet,
}
_LOADING = threading.Lock()


class Model:
    """The networks behind `segment`, `find`, `propagate` and `refine`. Teaching makes a new one, and changes none.

    Attributes
    ----------
    report : dict
        What `train` measured, if the model comes from it: see there.
    """

    def __init__(
        self, clicks: ClickNet, guided: GuidedNet, report: dict[str, Any] | None = None, finder: FinderNet | None = None
    ) -> None:
        self.clicks, self.guided, self.report = clicks.cpu().eval(), guided.cpu().eval(), report or {}
        self.finder: FinderNet = (finder or as_model(None).finder).cpu().eval()
        self._ready: dict[tuple[str, torch.device], Any] = {}

    @property
    def finds_alone(self) -> bool:
        """Whether it was taught on a complete image, and so knows what to find without examples."""
        return self.finder.taught_girth > 0

    @cached_property
    def fingerprint(self) -> int:
        """Differs between models, so that a rerun can tell that its results are out of date."""
        # Files that have no finder borrow the shipped one, which must not outdate what they computed.
        nets = [self.clicks, self.guided, self.finder] if self.finds_alone else [self.clicks, self.guided]
        return _checksum(p.detach() for net in nets for p in net.parameters())

    @classmethod
    def paper(
        cls,
        depth: int = 101,
        *,
        weights: str | os.PathLike[str] | bool = True,
        model: Model | str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> Model:
        """An untrained model with the guided network at the size of its paper, to give to `train`.

        Parameters
        ----------
        depth : int
            Of the two ResNets: 18, 34, 50, 101 or 152.
        weights : bool, name or path
            True downloads ImageNet weights of that depth, and False starts from random ones. Any other ResNet of
            `transformers`, by its name on the Hugging Face hub or its folder, brings its own depth.
        model : Model or path, optional
            Whose networks serve `segment` and `find`; the shipped model's by default.
        **settings
            `width`, `branch`, `side`, `guidance`, `taps` and `motion_taps`: see docs/paper.md.
        """
        shape, state = resnet_shape(depth), None
        paper = asdict(Paper(shape, shape, **settings))  # checked before any download
        if weights:
            shape, state = pretrained(f"microsoft/resnet-{depth}" if weights is True else os.fspath(weights))
        guided = PaperNet(paper | {"appearance": shape, "motion": shape})
        for encoder in guided.encoders if state else ():
            encoder.resnet.load_state_dict(state)
        rest = as_model(model)
        return cls(rest.clicks, guided, finder=rest.finder)

    def clicks_on(self, device: torch.device) -> ClickNet:
        return self._on("clicks", device)

    def finder_on(self, device: torch.device) -> FinderNet:
        return self._on("finder", device)

    def guided_on(self, device: torch.device) -> GuidedNet:
        if isinstance(self.guided, PaperNet) and self.guided.untrained:
            raise ValueError(
                "This paper model is untrained. Give it to train first, and use the model that comes back."
            )
        return self._on("guided", device)

    def _on(self, name: str, device: torch.device) -> Any:
        if (name, device) not in self._ready:
            self._ready[name, device] = for_inference(getattr(self, name)).to(device)
        return self._ready[name, device]

    def save(self, path: str | os.PathLike[str], *, half: bool = False) -> None:
        """Write one safetensors file. `half` halves its size, by rounding the convolutions to 16 bits."""
        nets = {name: getattr(self, name) for name in NETS}
        state = nn.ModuleDict(nets).state_dict()
        tensors = {name: (t.half() if half and t.ndim == 4 else t).contiguous() for name, t in state.items()}
        about = json.dumps({name: net.config for name, net in nets.items()} | {"report": self.report})
        metadata = {"format": FORMAT, "version": str(VERSION), "about": about, "checksum": _sealed(tensors, about)}
        with replacing(Path(path)) as draft:
            draft.write_bytes(safetensors.torch.save(tensors, metadata))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Read a file that `save` wrote. Nothing in the file is run."""
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                if metadata.get("format") != FORMAT:
                    raise ValueError("it holds another program's tensors")
                if (version := int(metadata["version"])) > VERSION:
                    raise ValueError(f"its format is version {version}, so it needs a newer napari-fixseg")
                # Copies, since the file is mapped, and may be replaced or deleted while the model is in use.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise ValueError("it is damaged: some weights are not finite")
            if version >= 3 and metadata["checksum"] != _sealed(tensors, metadata["about"]):
                raise ValueError("it is damaged: its contents do not match their checksum")
            about = json.loads(metadata["about"])
            with torch.device("meta"):  # so that a false configuration allocates nothing
                nets = {name: net(**about[name]) for name, net in NETS.items() if version >= 3 or name != "finder"}
            together = nn.ModuleDict(nets)
            together.load_state_dict(tensors, assign=True)
            together.float()
            return cls(**nets, report=dict(about["report"]))
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot load the model {os.fspath(path)}: {error}.") from error
        except (safetensors.SafetensorError, LookupError, TypeError, RuntimeError) as error:
            raise ValueError(f"Cannot load the model {os.fspath(path)}: it is damaged, or not a model file.") from error


def _checksum(tensors: Iterable[Tensor], start: int = 0) -> int:
    return reduce(lambda crc, tensor: zlib.crc32(tensor.numpy().tobytes(), crc), tensors, start)


def _sealed(tensors: dict[str, Tensor], about: str) -> str:
    return str(_checksum((tensors[name] for name in sorted(tensors)), zlib.crc32(about.encode())))


@cache
def _shipped() -> Model:
    return Model.load(SHIPPED)


def as_model(model: Model | str | os.PathLike[str] | None) -> Model:
    """The shipped model for None, or the one in a file."""
    if isinstance(model, Model):
        return model
    if model is None:
        with _LOADING:
            return _shipped()
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    raise ValueError(f"model must be a Model, the path of a model file or None, not {type(model).__name__}.")

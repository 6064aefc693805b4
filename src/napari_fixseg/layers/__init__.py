"""The functions on napari layers, for the console. The widgets run the same jobs."""

from .axes import set_axes
from .segmenting import segment
from .stacks import propagate, refine, tracks
from .teaching import train

__all__ = ["propagate", "refine", "segment", "set_axes", "tracks", "train"]

"""Projects: everything that was done on one image, as one file."""

from .file import EDGE_MAP, SUFFIX, WALLS, Overlay, Project, shipped_fingerprint

__all__ = ["EDGE_MAP", "SUFFIX", "WALLS", "Overlay", "Project", "shipped_fingerprint"]

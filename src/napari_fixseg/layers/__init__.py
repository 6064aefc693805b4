"""A viewer's layers as a view of documents, and the functions on them for the console. The widgets run the same jobs.

Names load on first use, so that a widget imports only what it needs.
"""

import lazy_loader

_NAMES = {
    "axes": ["set_axes"],
    "files": ["export", "open_image", "open_labels", "open_project", "save_project"],
    "functions": ["find", "fixations", "mark_complete", "propagate", "refine", "segment", "tracks", "train"],
    "measuring": ["measure"],
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_NAMES)

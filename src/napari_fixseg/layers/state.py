"""Finding a layer's viewer, and what is remembered about viewers and layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from napari.components import ViewerModel
from napari.layers import Layer

T = TypeVar("T")

_MEMORY: WeakKeyDictionary[Any, dict[Any, Any]] = WeakKeyDictionary()


def unwrapped(thing: T) -> T:
    """A viewer or layer without the proxy that napari hands to plugins, under which `is` fails."""
    return getattr(thing, "__wrapped__", thing)


def remembered(owner: Any, kind: Callable[[], T]) -> T:
    """The one `kind()` that belongs to a viewer or layer, and goes when that does."""
    memory = _MEMORY.setdefault(unwrapped(owner), {})
    if kind not in memory:
        memory[kind] = kind()
    return memory[kind]


def viewer_of(layer: Layer) -> ViewerModel:
    """A layer does not know its viewer, but the viewer listens to it."""
    for callback in layer.events.data.callbacks:
        listener = callback[0]() if isinstance(callback, tuple) else None
        if isinstance(listener, ViewerModel) and layer in listener.layers:
            return listener
    raise ValueError(f"'{layer.name}' is not in a viewer: add it to one first.")

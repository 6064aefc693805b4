"""The File menu's commands."""

from __future__ import annotations

import napari
from qtpy.QtWidgets import QDockWidget

from .files import FilesWidget
from .window import window_of


def _files(viewer: napari.Viewer) -> FilesWidget:
    """The Files widget that is open, or else a new one: with all the others, unless some are open."""
    window = window_of(viewer)
    if not window.open_panels(FilesWidget):
        name = "Files" if window.open_panels() else "All tools"
        window.session.viewer.window.add_plugin_dock_widget("napari-fixseg", name)
    files: FilesWidget = window.open_panels(FilesWidget)[0]
    dock = files.parentWidget()
    while dock is not None and not isinstance(dock, QDockWidget):
        dock = dock.parentWidget()
    if dock is not None:
        dock.show()
    return files


def open_file(viewer: napari.Viewer) -> None:
    _files(viewer).open()


def save_project(viewer: napari.Viewer) -> None:
    _files(viewer).save()

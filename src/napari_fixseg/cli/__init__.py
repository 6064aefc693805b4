"""The command line."""

from __future__ import annotations

import argparse
from collections.abc import Sequence


def demo() -> None:
    """Open napari with a sample movie and the widgets."""
    import napari

    viewer = napari.Viewer()
    viewer.open_sample("napari-fixseg", "movie")
    viewer.window.add_plugin_dock_widget("napari-fixseg", "Segment", area="right")
    below, _ = viewer.window.add_plugin_dock_widget("napari-fixseg", "Time-lapse", area="right")
    tab, _ = viewer.window.add_plugin_dock_widget("napari-fixseg", "Teach", area="right")
    below.parent().tabifyDockWidget(below, tab)  # three docks in a column would not fit a small laptop
    below.raise_()
    napari.run()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="napari-fixseg", description="Outline objects with a click.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("demo", help=demo.__doc__).set_defaults(run=demo)
    parser.parse_args(arguments).run()

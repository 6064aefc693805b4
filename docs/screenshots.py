"""Makes the manual's pictures by working the real widgets on the sample data.

Run `python docs/screenshots.py`, or without a display `xvfb-run -a -s "-screen 0 1366x768x24" python ...`.
"""

import os
import tempfile
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtTest import QTest
from scipy import ndimage

from napari_fixseg import layers
from napari_fixseg.samples import nuclei_movie

FOLDER = Path(__file__).parent / "images"
LAYER_LIST = 330  # pixels at the left, which the tutorial's pictures leave out


def settle(tools):
    QTest.qWait(300)
    while any(panel.runner.busy for panel in tools.panels):
        QTest.qWait(300)


def press(tools, button):
    settle(tools)
    button.click()
    settle(tools)


def save(viewer, name, left=0):
    for _ in range(20):  # each turn of the event loop lays out one more level of the dock
        QTest.qWait(25)
    picture = Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)[:, left:, :3])
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2, dither=Image.Dither.NONE).save(
        FOLDER / f"{name}.png", optimize=True
    )


def main():
    viewer = napari.Viewer()
    viewer.window.resize(1366, 700)
    tools = viewer.window.add_plugin_dock_widget("napari-fixseg", "All tools")[1]
    (movie,) = viewer.open_sample("napari-fixseg", "movie")
    settle(tools)
    viewer.dims.set_current_step(0, 0)
    viewer.fit_to_view()
    truth = nuclei_movie()[1][0]
    layers.fixations(movie, np.insert(ndimage.center_of_mass(truth, truth, range(1, 4)), 0, 0, axis=1))
    press(tools, tools.segment.finder.find_button)
    save(viewer, "segment", LAYER_LIST)

    press(tools, tools.segment.finder.complete_button)
    press(tools, tools.timelapse.propagate_button)
    viewer.dims.set_current_step(0, 20)
    save(viewer, "propagate", LAYER_LIST)

    for box, text in ((tools.measure.axes.pixel, "0.3 µm"), (tools.measure.axes.step, "5 min")):
        box.setText(text)
        box.editingFinished.emit()
    settle(tools)
    tools.tabs.setCurrentIndex(2)
    settle(tools)
    save(viewer, "overview")
    viewer.close()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FIXSEG_RECOVERY"] = scratch
        main()

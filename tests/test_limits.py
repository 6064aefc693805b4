"""Small files that claim to be huge are refused at once. benchmarks/limits.py runs the jobs just under each limit."""

import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import napari_fixseg as fs
from napari_fixseg.io import sheets
from napari_fixseg.io.picture import MOST_PLANES, MOST_SIDE, Picture
from napari_fixseg.io.points import read_points
from napari_fixseg.io.project import Overlay, Project, archive
from napari_fixseg.io.reading import open_picture
from napari_fixseg.io.writing import save_labels

IMAGE = Picture((np.ones((20, 20), np.uint8),), "YX", (1.0, 1.0), (None, None))
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from napari_fixseg.cli import main
for name in sys.argv[1:]:
    assert main(["measure", "--labels", name, "-o", "table.csv"]) == 1
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def claiming(name, side, **options):
    tifffile.imwrite(name, np.ones((32, 32), np.uint8), metadata=None, **options)
    with tifffile.TiffFile(name, mode="r+") as file:
        for tag in {"ImageWidth", "ImageLength", "RowsPerStrip"} & {tag.name for tag in file.pages[0].tags}:
            file.pages[0].tags[tag].overwrite(side)


def edited(name, member, change):
    Project(IMAGE, overlays=(Overlay("cells", IMAGE.data),)).save("whole.fixseg")
    with zipfile.ZipFile("whole.fixseg") as old, zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as new:
        for one in old.namelist():
            new.writestr(one, change(old.read(one)) if one == member else old.read(one))


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory")
def test_absurd_sizes_are_refused_under_a_cap_on_memory_and_time(monkeypatch):
    claiming("raw.tif", 200_000)
    claiming("strip.tif", 200_000, compression="zlib")
    claiming("tiles.tif", 200_000, compression="zlib", tile=(16, 16))
    zarr.create_array("wide.zarr", shape=(10**9, 10**9), chunks=(512, 512), dtype="u1")
    zarr.create_array("long.zarr", shape=(10**9, 16, 16), chunks=(1, 16, 16), dtype="u1")
    zarr.create_array("chunk.zarr", shape=(16, 16), chunks=(10**6, 10**6), dtype="u1")
    edited("wide.fixseg", "project.json", lambda text: text.replace(b" 20,", b" 2000000000,"))
    edited("chunk.fixseg", "overlays/0/data/zarr.json", lambda text: text.replace(b"[20, 20]", b"[90000, 90000]"))
    edited("bomb.fixseg", None, None)
    packed = bytearray(Path("bomb.fixseg").read_bytes())
    struct.pack_into("<I", packed, packed.rindex(b"PK\x01\x02") + 24, 2**32 - 2)  # the last member's unpacked size
    Path("bomb.fixseg").write_bytes(packed)
    causes = {"raw.tif": "copied in full", "tiles.tif": "pieces that", "bomb.fixseg": "unpack to"}
    causes |= dict.fromkeys(["strip.tif", "chunk.zarr", "chunk.fixseg"], "compressed pieces")
    causes |= dict.fromkeys(["wide.zarr", "long.zarr", "wide.fixseg"], "the limits are")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread's buffers count against the cap
    done = subprocess.run([sys.executable, "-c", CAPPED, *causes], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (name, cause), said in zip(causes.items(), done.stderr.splitlines(), strict=True):
        assert name in said
        assert cause in said


@pytest.mark.parametrize("shape", [(MOST_SIDE, 16), (MOST_PLANES, 16, 16)])
def test_an_image_opens_up_to_the_limit(shape):
    array = zarr.create_array("a.zarr", shape=shape, dtype="u1")
    assert open_picture("a.zarr").data.shape == shape
    array.resize((shape[0] + 1, *shape[1:]))
    with pytest.raises(ValueError, match="the limits are"):
        open_picture("a.zarr")


@pytest.mark.parametrize(("limit", "most", "cause"), [("MOST_LINES", 4, "lines"), ("MOST_BYTES", 16, "larger than")])
def test_a_table_is_read_up_to_the_limit(monkeypatch, limit, most, cause):
    monkeypatch.setattr(sheets, limit, most)
    Path("a.csv").write_bytes(b"y,x\n" + b"1,2\n" * 3)
    assert len(read_points("a.csv", IMAGE).coordinates) == 3
    Path("a.csv").write_bytes(b"y,x\n" + b"1,2\n" * 4)
    with pytest.raises(ValueError, match=cause):
        read_points("a.csv", IMAGE)


def test_a_project_that_could_not_be_opened_does_not_replace_one_that_can(monkeypatch):
    monkeypatch.setattr(archive, "MOST_UNPACKED", 10_000)
    Project(IMAGE, arrays={"lines": np.zeros(1000)}).save("a.fixseg")
    with pytest.raises(ValueError, match="unpack to"):
        Project(IMAGE, arrays={"lines": np.zeros(2000)}).save("a.fixseg")
    assert len(Project.load("a.fixseg").arrays["lines"]) == 1000


def test_a_slide_is_not_saved_as_a_png():
    with pytest.raises(ValueError, match="too large"):
        save_labels("a.png", IMAGE.overlaid(zarr.zeros((100_000, 100_000), dtype="i4")))


@pytest.mark.filterwarnings("error")
def test_every_channel_up_to_the_limit_is_measured():
    image = np.broadcast_to(np.arange(257), (20, 20, 257))
    assert fs.measure(IMAGE.data, image[..., :256], channel_axis=-1).intensity_mean_255.tolist() == [255]
    with pytest.raises(ValueError, match="the limit is 256"):
        fs.measure(IMAGE.data, image, channel_axis=-1)

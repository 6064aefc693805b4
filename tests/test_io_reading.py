"""Images and labels from files that other programs wrote."""

import copy
import datetime
import os
import pickle
import random
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import av
import dask.array as da
import imagecodecs
import imageio.v3 as iio
import ngff_zarr
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from PIL import Image, ImageOps

import napari_fixseg as fs
from napari_fixseg.arrays.grid import chunk_box
from napari_fixseg.arrays.lazy import cached
from napari_fixseg.io.readers import video
from napari_fixseg.io.reading import open_labels, open_picture, positions

SHARED = Path(__file__).parents[2] / "shared/data/files"


def noise(*shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, 256 if dtype == np.uint8 else 60_000, shape).astype(dtype)


def check(picture, axes, data, **steps):
    assert (picture.axes, picture.data.shape, picture.data.dtype) == (axes, data.shape, data.dtype.newbyteorder("="))
    assert np.array_equal(picture.data, data)
    window = (*[slice(1, None, 2)] * (data.ndim - 1), -1)
    assert np.array_equal(picture.data[window], data[window])
    assert picture.units == tuple(steps.get(axis, (1, None))[1] for axis in axes)
    assert picture.scale == pytest.approx([steps.get(axis, (1, None))[0] for axis in axes], rel=1e-4)


def microns(step):
    return {"Y": (step, "µm"), "X": (step, "µm")}


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(basic_indices((3, 7, 9), allow_newaxis=True), st.tuples(*[st.integers(1, 5)] * 3))
def test_lazy_arrays_index_as_numpy_does(index, chunks):
    data = noise(3, 7, 9)
    lazy = cached(data.shape, data.dtype, chunks, lambda place: data[chunk_box(place, chunks, data.shape)], "TYX")
    assert np.array_equal(lazy[index], data[index])


@pytest.mark.parametrize(
    ("name", "axes", "steps"),
    [
        ("003_crop.tif", "TYX", {"T": (300, "s"), **microns(0.275)}),
        ("013_crop_labels.tif", "TYX", microns(0.2)),
        ("area3_Composite.tif", "TCYX", {"T": (300, "s")}),
        ("xyzc_16bit__dna_conf_wf.tif", "ZCYX", {"Z": (0.49941, "µm"), **microns(0.51188)}),
        ("xyc_8bit__membranes_nuclei_big.tif", "CYX", microns(0.5179)),
        ("s_1_t_1_c_1_z_1.ome.tiff", "YX", microns(1.08333)),
    ],
)
def test_published_files(name, axes, steps):
    if not (SHARED / name).exists():
        pytest.skip("The published files are not here.")
    check(open_picture(SHARED / name), axes, tifffile.imread(SHARED / name), **steps)


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"truncate": True}, {"compression": "zlib", "rowsperstrip": 3}]
)
def test_imagej(tmp_path, options):
    """A truncated file has a header for its first plane only, as ImageJ writes beyond 4 GB."""
    data = noise(3, 4, 2, 10, 12)
    metadata = {"axes": "TZCYX", "unit": "\\u00B5m", "spacing": 500, "zunit": "nm", "finterval": 2, "tunit": "min"}
    tifffile.imwrite(tmp_path / "a.tif", data, imagej=True, resolution=(4, 2), metadata=metadata, **options)
    steps = {"T": (2, "min"), "Z": (0.5, "µm"), "Y": (0.5, "µm"), "X": (0.25, "µm")}
    check(open_picture(tmp_path / "a.tif"), "TZCYX", data, **steps)


def test_imagej_beyond_4_gb(tmp_path):
    with pytest.warns(UserWarning, match="truncating"):
        big = tifffile.memmap(
            tmp_path / "a.tif", shape=(1100, 2000, 2000), dtype="u1", imagej=True, metadata={"axes": "TYX"}
        )
    big[-1, 1500:1503, 510:514] = 7
    del big
    data = open_picture(tmp_path / "a.tif").data
    assert data.shape == (1100, 2000, 2000)
    assert data[-1, 1499:1504, 509:515].sum() == 12 * 7
    (tmp_path / "a.tif").unlink()


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"resolution": (72, 72)}, {}),
        ({"resolution": (300, 300)}, {}),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, {}),
        ({"resolution": (1, 1), "resolutionunit": "centimeter"}, {}),
        ({"resolution": (300, 300), "imagej": True, "metadata": {"unit": "inch"}}, {}),
        ({"resolution": (5, 5), "imagej": True, "metadata": {"unit": "pixel"}}, {}),
        ({"resolution": (5, 5), "resolutionunit": "none"}, {}),
        ({"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, microns(0.5)),
        ({"resolution": (5, 5), "imagej": True, "metadata": {"unit": "microns"}}, microns(0.2)),
    ],
)
def test_only_a_physical_scale_is_a_calibration(tmp_path, options, steps):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 6), **options)
    check(open_picture(tmp_path / "a.tif"), "YX", noise(5, 6), **steps)


@pytest.mark.parametrize(
    ("shape", "axes", "options"),
    [
        ((5, 40, 50), "TYX", {"metadata": None}),
        ((5, 40, 50), "TYX", {"bigtiff": True, "compression": "lzw", "predictor": True, "byteorder": ">"}),
        ((5, 40, 50), "TYX", {"tile": (16, 32), "compression": "zstd"}),
        ((5, 40, 50), "ZYX", {"tile": (2, 16, 16), "volumetric": True, "metadata": {"axes": "ZYX"}}),
        ((5, 2, 40, 50), "TCYX", {"photometric": "minisblack"}),
        ((5, 6, 40, 50), "TZYX", {}),
        ((5, 40, 50, 3), "TYXS", {"photometric": "rgb", "tile": (16, 16)}),
        ((3, 40, 50), "CYX", {"photometric": "rgb", "planarconfig": "separate", "compression": "zlib"}),
        ((1100, 1000), "YX", {}),
        ((1100, 1000), "YX", {"compression": "packbits", "rowsperstrip": 7}),
    ],
)
def test_plain_tiffs(tmp_path, shape, axes, options):
    tifffile.imwrite(tmp_path / "a.TIF", noise(*shape), **options)
    check(open_picture(tmp_path / "a.TIF"), axes, noise(*shape))


@pytest.mark.parametrize(("shape", "axes"), [((40, 50, 2), "CYX"), ((3, 40, 50, 5), "TCYX")])
def test_a_few_last_planes_are_channels(tmp_path, shape, axes):
    tifffile.imwrite(tmp_path / "a.tif", noise(*shape))
    check(open_picture(tmp_path / "a.tif"), axes, np.moveaxis(noise(*shape), -1, -3))


def test_frames_appended_to_a_tiff_are_a_movie(tmp_path):
    for frame in noise(5, 6, 7):
        tifffile.imwrite(tmp_path / "a.tif", frame, append=True)
    check(open_picture(tmp_path / "a.tif"), "TYX", noise(5, 6, 7))


def test_rgb_channels_become_plain_channels(tmp_path):
    data = noise(5, 2, 6, 7, 3)
    tifffile.imwrite(tmp_path / "a.ome.tif", data, photometric="rgb", metadata={"axes": "TCYXS"})
    check(open_picture(tmp_path / "a.ome.tif"), "CTYX", data.transpose(1, 4, 0, 2, 3).reshape(6, 5, 6, 7))


def test_axes_can_be_given(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(6, 7, 5), photometric="minisblack")
    check(open_picture(tmp_path / "a.tif", axes="zyx"), "ZYX", noise(6, 7, 5))
    check(open_picture(tmp_path / "a.tif", axes="YXC"), "CYX", noise(6, 7, 5).transpose(2, 0, 1))
    with pytest.raises(ValueError, match=r"\(6, 7, 5\), not 'TZYX'"):
        open_picture(tmp_path / "a.tif", axes="TZYX")


def test_ome_series_and_pyramids(tmp_path):
    path, data = tmp_path / "a.ome.tif", noise(3, 2, 64, 80)
    sizes = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5, "Channel": {"Name": ["a", "b"]}}
    times = {"Plane": {"DeltaT": [0, 1, 30, 31, 60, 61]}}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(data, subifds=1, tile=(32, 32), metadata={"axes": "TCYX", "Name": "left", **sizes, **times})
        file.write(data[..., ::2, ::2], subfiletype=1, tile=(32, 32))
        file.write(data[0, 0], metadata={"Name": "right", "PhysicalSizeX": 2})
    assert positions(path) == ["left", "right"]
    left = open_picture(path, position="left")
    check(left, "TCYX", data, T=(30, "s"), Y=(500, "nm"), X=(250, "nm"))
    assert (left.name, left.channel_names) == ("a left", ("a", "b"))
    assert np.array_equal(left.levels[1], data[..., ::2, ::2])
    check(open_picture(path, position=1), "YX", data[0, 0], **microns(2))
    for position in None, "middle", 2:
        with pytest.raises(ValueError, match="Choose a position from: left, right"):
            open_picture(path, position=position)


def test_an_ome_tiff_in_several_files(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="0" PlaneCount="1"><UUID FileName="t{t}.ome.tif">urn:uuid:{t}</UUID></TiffData>'
        for t in range(3)
    )
    for t, frame in enumerate(noise(3, 6, 7)):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{t}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint16" SizeX="7" SizeY="6" '
            f'SizeC="1" SizeZ="1" SizeT="3"><Channel ID="Channel:0" SamplesPerPixel="1"/>{planes}'
            "</Pixels></Image></OME>"
        )
        tifffile.imwrite(tmp_path / f"t{t}.ome.tif", frame, description=xml, metadata=None)
    for path in tmp_path / "t1.ome.tif", tmp_path:
        check(open_picture(path), "TYX", noise(3, 6, 7))
    (tmp_path / "t2.ome.tif").unlink()
    with pytest.raises(ValueError, match="plane 2 is missing"):
        open_picture(tmp_path / "t0.ome.tif").data[2]


def test_a_slide_decodes_only_nearby_tiles_and_each_once(tmp_path, monkeypatch):
    tile = noise(512, 512, dtype=np.uint8) // 255
    tiles = iter([imagecodecs.zlib_encode(tile)] * 59**2)
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(30_000, 30_000), dtype="u1", tile=(512, 512), compression="zlib")
    data, reads, read = open_picture(tmp_path / "a.tif").data, [], tifffile.FileHandle.read
    monkeypatch.setattr(tifffile.FileHandle, "read", lambda *values: reads.append(1) or read(*values))
    for step in range(1, 9):
        assert np.array_equal(data[20_400:20_600:step, 10_200:10_300], np.tile(tile, (2, 2))[432:632:step, 472:572])
    assert len(reads) == 4


def test_arrays_serve_napari_dask_and_other_processes(tmp_path, headless):
    data = noise(5, 64, 80)
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(data, subifds=1, metadata={"axes": "TYX"})
        file.write(data[:, ::2, ::2], subfiletype=1)
    picture = open_picture(tmp_path / "a.ome.tif")
    layer, pyramid = headless.add_image(picture.data), headless.add_image(list(picture.levels), multiscale=True)
    headless.dims.set_current_step(0, 4)
    assert layer.get_value((4, 10, 20)) == data[4, 10, 20]
    assert pyramid.get_value((4, 10, 20))[1] == data[4, 10, 20]
    labels = open_labels(tmp_path / "a.ome.tif", like=picture).data
    for array in da.from_array(picture.data), copy.deepcopy(labels), pickle.loads(pickle.dumps(labels)):
        assert np.array_equal(array, data)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.mp4", "a.zarr/zarr.json"])
@pytest.mark.parametrize("content", [None, b"", b"not an image"])
def test_a_bad_file_is_named(tmp_path, name, content):
    if content is not None:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name[:3]):
        open_picture(tmp_path / name)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}, {"metadata": None}])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_that_was_cut_short_is_not_a_shorter_movie(tmp_path, options, compression):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(8, 60, 70), compression=compression, **options)
    path.write_bytes(path.read_bytes()[:40_000])
    with pytest.raises(ValueError, match=r"a\.tif"):
        np.asarray(open_picture(path).data)


def test_a_tiff_that_lost_the_end_of_its_description_is_not_uncalibrated(tmp_path):
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, noise(60, 70), metadata={"PhysicalSizeX": 0.5})
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match="copied in full"):
        open_picture(path)


def write_ngff(path, data, dims, version="0.4", levels=()):
    scale = {axis: {"t": 90.0, "c": 1.0}.get(axis, 0.5) for axis in dims}
    units = {axis: "second" if axis == "t" else "micrometer" for axis in dims if axis != "c"}
    image = ngff_zarr.to_ngff_image(data, dims=list(dims), scale=scale, axes_units=units)
    method = ngff_zarr.Methods.ITKWASM_BIN_SHRINK
    ngff_zarr.to_ngff_zarr(
        str(path), ngff_zarr.to_multiscales(image, list(levels), method, cache=False), version=version
    )


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr_and_its_labels(tmp_path, version):
    path, data = tmp_path / "a.ome.zarr", noise(3, 2, 1, 20, 30)
    write_ngff(path, data, "tczyx", version)
    check(open_picture(path), "TCYX", data[:, :, 0], T=(90, "s"), **microns(0.5))
    listed = {"labels": ["cells"]}
    zarr.open_group(path).create_group("labels", attributes=listed if version == "0.4" else {"ome": listed})
    write_ngff(path / "labels/cells", data[:, :1], "tczyx", version)
    for given_path in path, path / "labels", path / "labels/cells":
        check(open_labels(given_path), "TYX", data[:, 0, 0], T=(90, "s"), **microns(0.5))


def test_a_plate_of_pyramids(tmp_path):
    wells = [{"path": "A/1"}, {"path": "B/2"}]
    plate = zarr.create_group(tmp_path / "p.zarr", zarr_format=2, attributes={"plate": {"wells": wells}})
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    levels = [{"path": f"s{i}", "coordinateTransformations": [{"type": "scale", "scale": [2**i] * 2}]} for i in (0, 1)]
    image = {"axes": axes, "datasets": levels, "coordinateTransformations": [{"type": "scale", "scale": [0.3, 0.3]}]}
    for number, name in enumerate(["A/1", "B/2"]):
        well = plate.create_group(name, attributes={"well": {"images": [{"path": "0"}, {"path": "1"}]}})
        for field in range(2):
            group = well.create_group(str(field), attributes={"multiscales": [image]})
            for i in range(2):
                group.create_array(f"s{i}", data=noise(20 >> i, 30 >> i) + 2 * number + field, chunks=(8, 8))
    assert positions(tmp_path / "p.zarr") == ["A/1/0", "A/1/1", "B/2/0", "B/2/1"]
    assert positions(tmp_path / "p.zarr/B/2") == ["0", "1"]
    picture = open_picture(tmp_path / "p.zarr", position="B/2/0")
    check(picture, "YX", noise(20, 30) + 2, **microns(0.3))
    assert np.array_equal(picture.levels[1], noise(10, 15) + 2)


@pytest.mark.parametrize("layout", [{}, {"shards": (2, 200, 400)}, {"zarr_format": 2, "fill_value": 5}])
def test_a_plain_zarr_array_with_chunks_never_written(tmp_path, layout):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(3, 450, 500), chunks=(1, 100, 100), dtype="u2", **layout)
    array[1, 390:410, 190:210] = array[2, -1, -1] = 9
    check(open_picture(tmp_path / "a.zarr"), "TYX", array[:])


def test_jpeg_tiles_of_a_slide(tmp_path):
    description = "Aperio Image Library\n80x64|AppMag = 20|MPP = 0.499|Date = 1"
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        options = {"compression": "jpeg", "photometric": "rgb", "metadata": None, "description": description}
        file.write(noise(64, 80, 3, dtype=np.uint8), tile=(32, 32), **options)
        file.write(noise(16, 20, 3, dtype=np.uint8), **options)  # the thumbnail
    check(open_picture(tmp_path / "a.svs"), "YXS", tifffile.imread(tmp_path / "a.svs"), **microns(0.499))


def write_frames(folder, names):
    """Each file is filled with its place in `names`."""
    for value, name in enumerate(names):
        Image.fromarray(np.full((6, 7), value, np.uint8)).save(folder / name)


@pytest.mark.parametrize(
    ("names", "axes", "expected"),
    [
        (["f1.png", "f2.PNG", "F10.png", "overview.png", "f2 copy.png"], "TYX", [0, 1, 2]),
        (["9.tif", "10.tiff", "11.tif", "background.tif"], "TYX", [0, 1, 2]),
        (["a.png", "B.png", "c.png"], "TYX", [0, 1, 2]),
        (["x_z1.tif", "x_z2.tif"], "ZYX", [0, 1]),
        (["only.tif"], "YX", 0),
        (["c1_t1.tif", "c1_t2.tif", "c2_t1.tif", "c2_t2.tif"], "TCYX", [[0, 2], [1, 3]]),
        (["x1_ch0.tif", "x1_ch1.tif", "x2_ch0.tif", "x2_ch1.tif"], "TCYX", [[0, 1], [2, 3]]),
        (["09h58m.tif", "09h59m.tif", "10h00m.tif"], "TYX", [0, 1, 2]),
        (["59_t1.tif", "20_t2.tif", "20_t3.tif"], "TYX", [0, 1, 2]),
        (["0.25s.tif", "0.5s.tif", "0.75s.tif", "1.0s.tif"], "TYX", [0, 1, 2, 3]),
    ],
)
def test_a_folder_of_frames(tmp_path, names, axes, expected):
    write_frames(tmp_path, names)
    for stray in "._f1.png", ".hidden2.tif", "Thumbs.db", "notes.txt":
        (tmp_path / stray).write_text("stray")
    (tmp_path / "f3.png").mkdir()
    check(open_picture(tmp_path), axes, np.uint8(expected)[..., None, None] * np.ones((6, 7), np.uint8))


@pytest.mark.parametrize(
    "firsts", [("img", "mask"), ("A01_t", "A02_t"), ("x_s1_t", "x_s2_t"), ("pos1_", "pos2_"), ("B2_", "B3_")]
)
def test_sequences_in_one_folder_are_positions(tmp_path, firsts):
    write_frames(tmp_path, [f"{first}{t}.tif" for first in firsts for t in range(3)])
    assert positions(tmp_path) == [f"{first}#.tif" for first in firsts]
    assert open_picture(tmp_path, position=1).data[:, 0, 0].tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "no TIFF, PNG or JPEG"),
        (["f1.png", "f2_fixed.png", "f3.png"], "is 'f2_fixed.png' a frame"),
        (["f.png", "f (2).png", "f (3).png"], "is 'f.png' a frame"),
        (["f1.png", "f01.png", "f2.png"], "same number"),
        (["t1_c1.png", "t1_c2.png", "t2_c1.png"], "none for T 2, C 2"),
    ],
)
def test_a_folder_that_is_not_clearly_one_movie(tmp_path, names, cause):
    write_frames(tmp_path, names)
    with pytest.raises(ValueError, match=cause):
        open_picture(tmp_path)


def test_a_folder_of_movies_is_not_one_movie(tmp_path):
    for number in 2, 10:
        tifffile.imwrite(tmp_path / f"m{number}.tif", noise(number, 6, 7), imagej=True, metadata={"axes": "TYX"})
    assert positions(tmp_path) == ["m2.tif", "m10.tif"]
    check(open_picture(tmp_path, position="m10.tif"), "TYX", noise(10, 6, 7))


def test_frames_may_differ_in_type_but_not_in_shape(tmp_path):
    write_frames(tmp_path, ["f1.tif"])
    tifffile.imwrite(tmp_path / "f2.tif", noise(6, 7))
    check(open_labels(tmp_path), "TYX", np.stack([0 * noise(6, 7), noise(6, 7)]))
    tifffile.imwrite(tmp_path / "f3.tif", noise(6, 8))
    with pytest.raises(ValueError, match=r"'f3.tif' has shape \(6, 8\), but 'f1.tif' has \(6, 7\)"):
        open_picture(tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_png_keeps_its_depth_and_drops_alpha(tmp_path, dtype, samples):
    data = noise(6, 7, samples, dtype=dtype)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(data))
    check(open_picture(tmp_path / "a.png"), *(("YXS", data[..., :3]) if samples > 2 else ("YX", data[..., 0])))


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_photographs_are_upright(tmp_path, name, turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    Image.fromarray(noise(6, 7, 3, dtype=np.uint8)).save(tmp_path / name, exif=exif, dpi=(300, 300))
    with Image.open(tmp_path / name) as image:
        check(open_picture(tmp_path / name), "YXS", np.asarray(ImageOps.exif_transpose(image)))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp"])
def test_a_palette_gives_an_image_colours_and_labels_ids(tmp_path, name):
    ids, colours = noise(6, 7, dtype=np.uint8), noise(256, 3, dtype=np.uint8)
    image = Image.fromarray(ids)
    image.putpalette(colours.tobytes())
    image.save(tmp_path / name)
    check(open_picture(tmp_path / name), "YXS", colours[ids])
    check(open_labels(tmp_path / name), "YX", ids)


def test_labels_of_other_types(tmp_path):
    ids = noise(6, 7, dtype=np.uint8)
    Image.fromarray(ids).convert("RGBA").save(tmp_path / "grey.png")
    check(open_labels(tmp_path / "grey.png"), "YX", ids)
    tifffile.imwrite(tmp_path / "floats.tif", np.float32(ids))
    check(open_labels(tmp_path / "floats.tif"), "YX", np.int32(ids))
    for name in "bits.png", "bits.tif":
        Image.fromarray(ids > 99).save(tmp_path / name)
        assert np.array_equal(open_labels(tmp_path / name).data, ids > 99)
    Image.fromarray(noise(6, 7, 3, dtype=np.uint8)).save(tmp_path / "colours.png")
    tifffile.imwrite(tmp_path / "halves.tif", ids / 2)
    for name, cause in ("colours.png", "colour image"), ("halves.tif", "whole numbers"):
        with pytest.raises(ValueError, match=cause):
            open_labels(tmp_path / name).data[:]


def test_labels_take_the_axes_of_their_image(tmp_path):
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 3}
    tifffile.imwrite(tmp_path / "image.tif", noise(3, 2, 6, 7), imagej=True, resolution=(2, 2), metadata=metadata)
    image = open_picture(tmp_path / "image.tif")
    tifffile.imwrite(tmp_path / "a.tif", noise(3, 6, 7), photometric="rgb", planarconfig="separate")
    check(open_labels(tmp_path / "a.tif", like=image), "ZYX", noise(3, 6, 7), Z=(3, "µm"), **microns(0.5))
    tifffile.imwrite(tmp_path / "a.tif", noise(6, 7))
    check(open_labels(tmp_path / "a.tif", like=image), "YX", noise(6, 7), **microns(0.5))
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 6, 7))
    with pytest.raises(ValueError, match=r"\(5, 6, 7\), but the image without its channels has \(3, 6, 7\)"):
        open_labels(tmp_path / "a.tif", like=image)


def write_video(path, codec, pixels="yuv420p", times=range(40), options=None, rotation=0):
    """Frames that all differ. Returns them as decoding from start to end gives them."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 25, options={"g": "8", **(options or {})}, width=64, height=48, pix_fmt=pixels)
        if rotation:
            stream.set_display_rotation(rotation)
        for time in times:
            frame = np.full((48, 64, 3), 90, np.uint8)
            frame[10:30, time % 50 : time % 50 + 9] = 200, 2 * time, 40
            frame = av.VideoFrame.from_ndarray(frame)
            frame.pts, frame.time_base = time, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    with av.open(str(path)) as file:
        layout = pixels if pixels.startswith("gray") else "rgb24"
        return np.stack([frame.to_ndarray(format=layout) for frame in file.decode(video=0)])


@pytest.mark.parametrize(
    ("name", "codec", "keywords"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mp4", "libx264", {"options": {"x264-params": "open-gop=1:b-adapt=0"}}),
        ("a.mp4", "libx264", {"times": [*range(20), *range(22, 82, 3)]}),
        ("a.mp4", "libx264", {"times": range(5, 45)}),
        ("a.mkv", "libx264", {}),
        ("a.avi", "libx264", {}),
        ("a.avi", "mpeg4", {"options": {"bf": "2"}}),
        ("a.avi", "mpeg4", {}),
        ("a.avi", "mjpeg", {"pixels": "yuvj420p"}),
        ("a.mpg", "mpeg2video", {"options": {"bf": "2"}}),
        ("a.mts", "libx264", {}),
        ("a.mkv", "ffv1", {"pixels": "gray16le"}),
    ],
)
def test_video_frames_are_exact_in_any_order(tmp_path, monkeypatch, name, codec, keywords):
    frames = write_video(tmp_path / name, codec, **keywords)
    monkeypatch.setattr(video, "MOST_CACHE", 20_000)
    order = [*range(39, -1, -1), *random.Random(0).sample(range(40), 40)]
    for first in 0, 40:
        data = open_picture(tmp_path / name).data
        assert (data.shape, data.dtype) == (frames.shape, frames.dtype)
        with ThreadPoolExecutor(3 if first else 1) as pool:
            assert np.array_equal(list(pool.map(data.__getitem__, order[first:])), frames[order[first:]])


@pytest.mark.parametrize("step", [1, -1])
def test_video_in_sequence_seeks_about_once_a_keyframe(tmp_path, monkeypatch, step):
    write_video(tmp_path / "a.mp4", "libx264")
    picture, seeks, start = open_picture(tmp_path / "a.mp4"), [], video._Video._start
    monkeypatch.setattr(video._Video, "_start", lambda self, key: seeks.append(key) or start(self, key))
    for frame in range(40)[::step]:
        picture.data[frame]
    assert len(seeks) <= (0 if step > 0 else 8)
    assert (picture.scale[0], picture.units) == (0.04, ("s", None, None, None))


def test_video_is_upright(tmp_path):
    frames = write_video(tmp_path / "a.mp4", "libx264", rotation=90)
    assert np.array_equal(open_picture(tmp_path / "a.mp4").data, np.rot90(frames, 1, (1, 2)))


def test_vendor_formats_name_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a.nd2").touch()
    monkeypatch.setitem(sys.modules, "bioio", None)
    with pytest.raises(ValueError, match=r"a\.nd2.*napari-fixseg\[bioio\]"):
        open_picture(tmp_path / "a.nd2")


def test_vendor_formats_through_bioio(tmp_path, monkeypatch):
    class BioImage:
        scenes, channel_names, time_interval = ("P1", "P2"), ("DAPI", "GFP"), datetime.timedelta(minutes=1)
        dims, physical_pixel_sizes = types.SimpleNamespace(order="TCZYX"), types.SimpleNamespace(Z=None, Y=0.3, X=0.3)

        def __init__(self, path):
            pass

        def set_scene(self, scene):
            self.dask_data = da.from_array(noise(3, 2, 1, 6, 7) + scene, chunks=(1, 1, 1, 6, 7))

    (tmp_path / "a.czi").touch()
    monkeypatch.setitem(sys.modules, "bioio", types.SimpleNamespace(BioImage=BioImage))
    picture = open_picture(tmp_path / "a.czi", position="P2")
    check(picture, "TCYX", noise(3, 2, 6, 7) + 1, T=(60, "s"), **microns(0.3))
    assert picture.channel_names == ("DAPI", "GFP")


def write_movie(path, movie):
    """In place, as most programs write."""
    if path.suffix == ".zarr":
        zarr.open_array(path, mode="a", shape=movie.shape, chunks=(1, *movie.shape[1:]), dtype=movie.dtype)[:] = movie
    elif path.suffix == ".gif":
        iio.imwrite(path, movie, is_batch=True)
    elif path.suffix:
        tifffile.imwrite(path, movie, compression="zlib" if path.stem == "packed" else None)
    else:
        path.mkdir(exist_ok=True)
        for number, frame in enumerate(movie):
            iio.imwrite(path / f"t{number}.png", frame)


@pytest.mark.parametrize("name", ["raw.tif", "packed.tif", "a.zarr", "a.gif", "frames"])
def test_a_file_that_is_rewritten_while_open_is_never_measured_as_a_mixture(tmp_path, name):
    movie = np.arange(1, 7, dtype=np.uint8)[:, None, None] * np.ones((6, 20, 20), np.uint8)
    write_movie(tmp_path / name, movie)
    for path in tmp_path.rglob("*"):
        os.utime(path, (1e9, 1e9))
    image, labels = open_picture(tmp_path / name), np.ones(movie.shape, int)
    assert image.data[0].mean() == 1
    write_movie(tmp_path / name, movie + 100)
    with pytest.raises(ValueError, match=f"{name}': it has changed on disk"):
        fs.measure(labels, image.data, channel_axis=image.channel_axis)
    assert open_picture(tmp_path / name).data[5].mean() == 106


@pytest.mark.skipif(os.name != "posix", reason="replaces an open file")
def test_an_open_tiff_stays_itself_when_another_takes_its_name(tmp_path):
    write_movie(tmp_path / "a.tif", noise(6, 20, 20))
    image = open_picture(tmp_path / "a.tif")
    write_movie(tmp_path / "b.tif", noise(5, 30, 30))
    (tmp_path / "b.tif").replace(tmp_path / "a.tif")
    assert np.array_equal(image.data, noise(6, 20, 20))

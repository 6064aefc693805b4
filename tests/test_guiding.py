import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_fixseg.features.guide import View
from napari_fixseg.features.plane import Plane
from napari_fixseg.features.window import Window
from napari_fixseg.nets.device import CPU, as_device
from napari_fixseg.nets.flow import window_flow
from napari_fixseg.nets.guiding import on_device
from napari_fixseg.nets.inputs import network_inputs
from napari_fixseg.training.scenes.growth import growing

quick = settings(max_examples=25, deadline=None, derandomize=True)


def clouds(shape, sigma=4, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma, axes=(-2, -1))
    return (noise / noise.std()).astype(np.float32)


def views(plane, some, size, device):
    return on_device([View.of(plane, window, size) for window in some], device)


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 1e9), (1e200, 0), (1e-200, 0)])
def test_views_do_not_depend_on_gain_or_offset(gain, offset):
    image, some = clouds((100, 100)).astype(float), [Window(5, 10, 70)]
    plain, other = (views(Plane(one), some, 64, CPU) for one in (image, image * gain + offset))
    assert (plain - other).abs().max() < 0.01


def test_a_window_off_the_image_or_on_nothing_is_blank():
    blank, off = views(Plane(np.full((50, 50), 7, np.uint16)), [Window(0, 0, 50), Window(90, -70, 40)], 64, CPU)
    assert not blank.any()
    assert off[3].all()
    assert not off[:3].any()


@quick
@given(st.floats(-6, 6), st.floats(-6, 6), st.sampled_from([64, 96]))
def test_flow_finds_a_shift_through_a_change_of_brightness(rows, cols, size):
    image = clouds((size + 20, size + 20), 3)
    pair = [
        torch.from_numpy(one[10:-10, 10:-10])[None, None] for one in (image, ndimage.shift(image, (rows, cols)) + 0.3)
    ]
    flow = window_flow(*pair)[0, :, 12:-12, 12:-12].flatten(1).numpy()
    assert np.median(np.hypot(flow[0] - cols, flow[1] - rows)) < 0.3


def inputs_on(device):
    now, then = (
        views(Plane(clouds((99, 99))), [Window(top, 9, 64), Window(top, -9, 80)], 64, device) for top in (10, 13)
    )
    return network_inputs(now, then[:, 0], (then[:, 0] > 0).float(), torch.cat([then[:, :3], then[:, :1] > 0], 1))


def test_no_step_from_the_frame_to_the_inputs_leaves_the_device():
    # A meta tensor has no values, so reading one back, or mixing it with one of the CPU's, fails.
    assert inputs_on(torch.device("meta")).shape == (2, 18, 64, 64)


@pytest.mark.skipif(as_device(None) == CPU, reason="needs a GPU")
def test_the_gpu_makes_the_same_inputs():
    assert (inputs_on(as_device(None)).cpu() - inputs_on(CPU)).abs().mean() < 0.01


def test_growing_rods_keep_their_ids_and_some_divide():
    rng, ratios, divisions = np.random.default_rng(0), [], 0
    for before, now, picked in (growing(rng) for _ in range(12)):
        for ids in picked:
            divisions += len(ids) == 2
            if (old := before.labels == ids[0]).any():
                ratios.append(np.isin(now.labels, ids)[old].mean())
    assert divisions > 2
    assert np.median(ratios) > 0.7

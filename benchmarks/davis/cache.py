"""What the frozen ResNets make of each frame, computed once and kept on disk."""

import re

import cv2
import numpy as np
import torch
from data import SIZE, own_motion
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional
from tqdm import tqdm

from napari_fixseg.nets.pspnet import PSPNet, motion_picture, pretrained, resnet_shape
from napari_fixseg.nets.unet import for_inference
from napari_fixseg.training.augment import Frame, augmented

TAPS, MOTION_TAPS = (32, 64, 128, 128), (16, 32, 32, 32)
CROP, ZOOM = (384, 512), (0.65, 1.5)
FRAMES, CROPS = 48, 2  # from each training video, and from each of those frames
RENAMED = {
    r"^conv1": "embedder.embedder.convolution",
    r"^bn1": "embedder.embedder.normalization",
    r"^layer(\d)": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers",
    r"conv(\d)": lambda match: f"layer.{int(match[1]) - 1}.convolution",
    r"bn(\d)": lambda match: f"layer.{int(match[1]) - 1}.normalization",
    r"downsample.0": "shortcut.convolution",
    r"downsample.1": "shortcut.normalization",
}


def coco_resnet():
    """The ResNet-50 of DETR, which went on from ImageNet to COCO as the paper's did to PASCAL VOC."""
    weights = {}
    for key, tensor in load_file(hf_hub_download("facebook/detr-resnet-50", "model.safetensors")).items():
        if name := key.partition("conv_encoder.model.")[2]:
            for old, new in RENAMED.items():
                name = re.sub(old, new, name)
            weights[name] = tensor
    return resnet_shape(50), weights


def batch_of(array):
    return torch.from_numpy(np.ascontiguousarray(array)).permute(2, 0, 1)[None]


def pictures(image, flow):
    return batch_of(image), motion_picture(batch_of(flow), halved=True)


def frame_of(davis, video, frame):
    back, on = davis.flows(video, frame)
    return davis.image(video, frame).astype(np.float32) / 255, own_motion(back, on), np.dstack([back, on])


@torch.no_grad()
def fit_taps(encoder, inputs):
    """Make each tap the leading principal components of its stage, partly whitened."""
    rows, taps = [[] for _ in encoder.taps], encoder.taps
    quick = for_inference(encoder)
    quick.taps = nn.ModuleList(nn.Identity() for _ in taps)
    for rgb in inputs:
        with torch.autocast("cpu", torch.bfloat16):
            maps = quick.stages(rgb)
        for kept, one in zip(rows, maps, strict=True):
            kept.append(one[0].flatten(1).T[torch.randperm(one[0, 0].numel())[:300]].float())
    for tap, values in zip(taps, map(torch.cat, rows), strict=True):
        variances, axes = (one[..., -tap.out_channels :].flip(-1) for one in torch.linalg.eigh(values.T.cov()))
        weight = (axes / (variances.sqrt() * variances.sqrt().mean()).sqrt()).T
        tap.weight.copy_(weight[..., None, None])
        tap.bias.copy_(-weight @ values.mean(0))


def encoders(davis, work):
    """The frozen parts of the two PSPNets."""
    torch.manual_seed(0)
    nets = nn.ModuleList()
    for (shape, weights), taps in (coco_resnet(), TAPS), (pretrained("microsoft/resnet-18"), MOTION_TAPS):
        nets.append(PSPNet(shape, 8, taps).eval())
        nets[-1].resnet.load_state_dict(weights)
    if (path := work / "taps.safetensors").exists():
        nets.load_state_dict(load_file(path), strict=False)
    else:
        some = [pictures(*frame_of(davis, video, i)[:2]) for video in davis.videos("train") for i in (2, 20)]
        for net, inputs in zip(nets, zip(*some, strict=True), strict=True):
            fit_taps(net, inputs)
        save_file({key: tensor for key, tensor in nets.state_dict().items() if ".taps." in key}, path)
    return nets


@torch.no_grad()
def keep(nets, path, image, flow, **more):
    """Write one frame's features, with their channels last."""
    rgb, motion = pictures(image, flow)
    with torch.autocast("cpu", torch.bfloat16):
        looks, moves = nets[0].stages(rgb), nets[1].stages(motion)
    maps = {f"{kind}{i}": one for kind, some in (("look", looks), ("move", moves)) for i, one in enumerate(some)}
    maps["pictures"] = (255 * torch.cat([functional.avg_pool2d(rgb, 2), motion], 1)).round().byte()
    tensors = {key: one[0].permute(1, 2, 0).contiguous() for key, one in maps.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors | {key: torch.from_numpy(one) for key, one in more.items()}, draft := path.with_suffix(".part"))
    draft.rename(path)


def shrunk(array, factor):
    return cv2.resize(array, (array.shape[1] // factor, array.shape[0] // factor), interpolation=cv2.INTER_AREA)


def fill(davis, work, parts):
    """Whole frames of "held" and "val", and augmented crops of "train". What is there already is kept."""
    nets = [for_inference(net).bfloat16() for net in encoders(davis, work)]
    methods = [None, *davis.methods("train")]
    for part in parts:
        for number, video in enumerate(tqdm(davis.videos(part), part)):
            last = davis.length(video) - 1
            for i, frame in enumerate(np.linspace(0, last, FRAMES).astype(int) if part == "train" else range(last + 1)):
                paths = [work / part / video / f"{n:05}.safetensors" for n in range(i * CROPS, (i + 1) * CROPS)]
                paths = paths if part == "train" else [work / part / video / f"{i:05}.safetensors"]
                if paths[-1].exists():
                    continue
                image, flow, steps = frame_of(davis, video, frame)
                if part != "train":
                    keep(nets, paths[0], image, flow, steps=(shrunk(steps, 4) / 4).astype(np.float16))
                    continue
                rng = np.random.default_rng([number, i])
                masks = np.dstack([cv2.resize(davis.mask(m, video, frame) * np.uint8(255), SIZE) for m in methods])
                inside = np.argwhere(masks[..., 0])[:, ::-1]
                for path in paths:
                    centre = rng.choice(inside) + rng.normal(0, 60, 2) if len(inside) else np.divide(SIZE, 2)
                    centre = centre.clip(margin := np.array(CROP[::-1]) / 2.5, SIZE - margin)
                    crop = augmented(rng, Frame(image, flow, masks), CROP, centre, ZOOM)
                    halved = np.dstack([shrunk(mask, 2) for mask in crop.masks.transpose(2, 0, 1)])
                    keep(nets, path, crop.image, crop.flow, masks=halved)

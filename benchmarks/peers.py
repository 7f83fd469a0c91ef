"""The peers' side of each comparison, set up as their documentation advises."""

import json
import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from common import CORES, command_seconds, decoded, embeddings, for_files, rate, timed

_HERE = Path(__file__).parent


def _torchvision(images, size):
    import torch
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    steps = [v2.RandomResizedCrop(size, (0.2, 1)), v2.RandomHorizontalFlip()]
    transform = v2.Compose([*steps, v2.RandAugment(5, fill=128), v2.PILToTensor()])
    return lambda: torch.stack([transform(image) for image in images])


def _albumentations(images, size):
    import albumentations as a
    import cv2
    import numpy as np

    cv2.setNumThreads(1)
    arrays, still, shear, shift = list(map(np.asarray, images)), (0, 0), (-17, 17), (-0.3, 0.3)
    moves = [
        *({"shear": axes} for axes in ({"x": shear, "y": still}, {"x": still, "y": shear})),
        *(
            {"translate_percent": axes}
            for axes in ({"x": shift, "y": still}, {"x": still, "y": shift})
        ),
        {"rotate": (-30, 30)},
    ]
    operations = [
        *(a.Affine(**move, interpolation=cv2.INTER_NEAREST, fill=128, p=1) for move in moves),
        *(a.AutoContrast(p=1), a.Equalize(p=1), a.Solarize((0, 1), p=1), a.Posterize((4, 7), p=1)),
        a.RandomBrightnessContrast((-0.95, -0.05), still, p=1),
        a.RandomBrightnessContrast(still, (-0.95, -0.05), p=1),
        a.ColorJitter((1, 1), (1, 1), (0.05, 0.95), still, p=1),
        *(a.Sharpen(p=1), a.NoOp(p=1)),
    ]
    crop = a.RandomResizedCrop((size, size), scale=(0.2, 1))
    transform = a.Compose([crop, a.HorizontalFlip(), a.SomeOf(operations, 5, replace=False)])
    return lambda: np.stack([transform(image=image)["image"] for image in arrays])


def _views_of_one_worker(library, folder, size, barrier, rates):
    images = decoded(folder, size)
    work = library(images, size)
    barrier.wait()
    rates.put(rate(work, len(images)))


def _views(library, folder, size):
    """A process on each core, without even the cost of sending the views back."""
    barrier, rates = multiprocessing.Barrier(CORES), multiprocessing.Queue()
    for _ in range(CORES):
        multiprocessing.Process(
            target=_views_of_one_worker, args=(library, folder, size, barrier, rates)
        ).start()
    total = sum(rates.get() for _ in range(CORES))
    for worker in multiprocessing.active_children():
        worker.join()  # only then does its memory count
    return {"value": total}


torchvision_views = partial(_views, _torchvision)
albumentations_views = partial(_views, _albumentations)


def lightly_simclr(folder, recipe, epochs):
    """The same network, size, batch, precision and memory format. Start-up is not counted."""
    os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"
    import timm
    import torch
    from lightly.data import LightlyDataset
    from lightly.loss import NTXentLoss
    from lightly.models.modules import SimCLRProjectionHead
    from lightly.transforms import SimCLRTransform

    from dn2a._util.hardware import autocast, pick_dtype
    from dn2a.methods import resolve_settings
    from dn2a.networks.backbones import PRESETS

    settings, device = (
        resolve_settings(recipe, {}),
        torch.device("cuda" if recipe == "paper" else "cpu"),
    )
    backbone = timm.create_model(
        **PRESETS.get(settings.backbone, {"model_name": settings.backbone}), num_classes=0
    )
    width = backbone.num_features
    network = torch.nn.Sequential(backbone, SimCLRProjectionHead(width, width, 128))
    network.to(device, memory_format=torch.channels_last)
    loader = torch.utils.data.DataLoader(
        LightlyDataset(str(folder / "train"), SimCLRTransform(settings.image_size)),
        settings.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=CORES,
        persistent_workers=True,
        pin_memory=device.type == "cuda",
    )
    criterion, optimizer = NTXentLoss(settings.temperature), torch.optim.Adam(network.parameters())
    ends = []
    for _ in range(1 + epochs // 4):
        for pair, _, _ in loader:
            with autocast(device, pick_dtype(device)):
                loss = criterion(
                    *(
                        network(v.to(device, non_blocking=True, memory_format=torch.channels_last))
                        for v in pair
                    )
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()
        ends.append(time.perf_counter())
    return {"value": (len(ends) - 1) * 2 * 2048 / (ends[-1] - ends[0])}


def timm_loop(folder, verb, _model):
    out = folder / ("peer.csv" if verb == "predict" else "peer.npz")
    seconds = command_seconds(_HERE / "timm_loop.py", folder / "model", folder / "test", out)
    return for_files(seconds, out)


def _engine_loop(engine, folder, _verb, _model):
    files = [folder / name for name in ("model", "plain.onnx", "test", "peer.csv")]
    return for_files(command_seconds(_HERE / "engine_loop.py", engine, *files), files[-1])


onnx_runtime_loop = partial(_engine_loop, "onnxruntime")
openvino_loop = partial(_engine_loop, "openvino")


def timm_forward(folder, _model):
    import timm
    import torch
    from PIL import Image

    spec = json.loads((folder / "model/encoder.json").read_text())
    dtype = torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32
    network = timm.create_model(**spec["timm"]).eval().to(dtype)
    transform = timm.data.create_transform(
        spec["image_size"], crop_pct=1.0, interpolation="bicubic"
    )
    files = folder.glob("test/*/*/*.jpg")
    with torch.inference_mode():
        return {
            "value": rate(lambda: network(transform(Image.open(next(files)))[None].to(dtype)), 1)
        }


def label_spreading(_folder):
    from sklearn.preprocessing import normalize
    from sklearn.semi_supervised import LabelSpreading

    features, _, labels, truth = embeddings()
    spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.9, n_jobs=-1)
    seconds, _ = timed(lambda: spreading.fit(normalize(features), labels))
    return {
        "value": len(labels) / seconds,
        "accuracy": round(100 * (spreading.transduction_ == truth).mean(), 2),
    }


def decode(folder):
    from PIL import Image

    def one(file):
        return Image.open(file).convert("RGB").resize((256, 256))

    files = list(folder.glob("large/*.jpg"))
    with ThreadPoolExecutor(CORES) as pool:
        return {"value": rate(lambda: list(pool.map(one, files)), len(files))}

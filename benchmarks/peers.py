"""The peers' side of each comparison, set up as their documentation advises."""

import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import CORES, accuracy, command_seconds, decoded, embeddings, rate, timed

_TIMM_LOOP = Path(__file__).with_name("timm_loop.py")


def _views_of_one_worker(folder, size, barrier, rates):
    import torch
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    images = decoded(folder, size)
    steps = [v2.RandomResizedCrop(size, (0.2, 1)), v2.RandomHorizontalFlip()]
    transform = v2.Compose([*steps, v2.RandAugment(5, fill=128), v2.PILToTensor()])
    barrier.wait()
    rates.put(rate(lambda: torch.stack([transform(image) for image in images]), len(images)))


def views(folder, size):
    """A process on each core, without even the cost of sending the views back."""
    barrier, rates = multiprocessing.Barrier(CORES), multiprocessing.Queue()
    for _ in range(CORES):
        multiprocessing.Process(
            target=_views_of_one_worker, args=(folder, size, barrier, rates)
        ).start()
    total = sum(rates.get() for _ in range(CORES))
    for worker in multiprocessing.active_children():
        worker.join()  # only then does its memory count
    return {"value": total}


def pretrain(folder, recipe, epochs):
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


def predict(folder):
    seconds = command_seconds(_TIMM_LOOP, folder / "model", folder / "test", folder / "peer.csv")
    return {"value": 1000 / seconds, "accuracy": accuracy(folder / "peer.csv")}


def embed(folder):
    return {
        "value": 1000
        / command_seconds(_TIMM_LOOP, folder / "model", folder / "test", folder / "peer.npz")
    }


def propagate(_folder):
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

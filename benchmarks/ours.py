"""dn2a's side of each comparison."""

import os
import tempfile

from common import command_seconds, decoded, embeddings, for_files, peak_gb, rate, timed

import dn2a


def views(folder, size):
    import numpy as np
    import torch

    images = torch.from_numpy(np.stack(decoded(folder, size))).permute(0, 3, 1, 2).contiguous()
    augment = dn2a.StrongAugment(size)
    return {"value": rate(lambda: augment(images), len(images))}


def pretrain(folder, recipe, epochs):
    """On a CPU the whole call counts. On a GPU compiling does not, as a real run dwarfs it."""
    on_gpu, pretrain = recipe == "paper", dn2a.pretrain
    os.environ.update(DN2A_DEVICE="cuda" if on_gpu else "cpu", DN2A_COMPILE=str(int(on_gpu)))
    options = {"recipe": recipe, "epochs": epochs, "overwrite": True}
    seconds, run = timed(lambda: pretrain(folder / "train", folder / "run", **options))
    steady = run.metrics[epochs // 2 :]
    steps_only = len(steady) * 2 * 2048 / sum(line["seconds"] for line in steady)
    return {
        "value": steps_only if on_gpu else epochs * 2 * 2048 / seconds,
        "steps_only": round(steps_only),
    }


def overhead(_folder):
    import torch

    from dn2a._util.hardware import autocast
    from dn2a.methods import Batch, Sources, find_method, resolve_settings
    from dn2a.networks.encoder import Encoder

    settings, device = resolve_settings("paper", {}), torch.device("cuda")
    method = find_method("dn2a")(
        Encoder.create("resnet18", pretrained=False), settings, Sources(128, 3)
    )
    method.to(device, memory_format=torch.channels_last).train()
    with device:
        images, rows = (
            torch.randint(0, 256, (128, 3, 256, 256), dtype=torch.uint8),
            torch.arange(128),
        )
        batch = Batch(
            images, torch.rand(2, 128, method.augment.noise_size), rows % 3, rows, torch.ones(())
        )
    ready = method.views(batch)

    def speed(loss):
        compiled = torch.compile(loss)

        def ten_steps():
            for _ in range(10):
                with autocast(device, torch.bfloat16):
                    value = compiled()
                value.backward()
            torch.cuda.synchronize()

        return rate(ten_steps, 10)

    whole, bare = (
        speed(lambda: method(batch).loss),
        speed(lambda: method.head(method.encoder(ready)).float().sum()),
    )
    return {"value": 100 * (1 - whole / bare)}


def _command(*arguments):
    os.environ["DN2A_DEVICE"] = "cpu"
    return command_seconds("-m", "dn2a", *arguments, "--overwrite")


def on_files(folder, verb, model):
    out = folder / ("ours.csv" if verb == "predict" else "ours.npz")
    return for_files(_command(verb, folder / model, folder / "test", "--out", out), out)


def one_file(folder):
    file = next(folder.glob("test/*/*/*.jpg"))
    return {"value": _command("predict", folder / "tuned", file, "--out", folder / "ours.csv")}


def one_image(folder, model):
    cache = tempfile.mkdtemp(dir=folder)  # on, as by default, and empty
    os.environ.update(DN2A_DEVICE="cpu", DN2A_CACHE_GB="2", DN2A_CACHE_DIR=cache)
    loaded, files = dn2a.load(folder / model), folder.glob("test/*/*/*.jpg")
    return {"value": rate(lambda: loaded.predict(next(files)), 1)}


def cached(folder, verb):
    os.environ.update(DN2A_CACHE_GB="2", DN2A_CACHE_DIR=str(folder / "cache"))
    options = {
        "suggest": ["--count=21", f"--out={folder / 'picks.csv'}"],
        "fit": ["--classifier=propagate", "--label-fraction=0.05", f"--out={folder / 'fitted'}"],
    }
    _, seconds = (_command(verb, folder / "test", *options[verb]) for _ in range(2))
    return {"value": seconds}


def large_graph(_folder):
    from dn2a.classify.examples import Examples
    from dn2a.classify.propagate import propagate

    features, domains, labels, truth = embeddings(1_000_000, domains=6)
    examples = Examples.of(features, domains).with_labels(labels, truth.max() + 1)
    seconds, classifier = timed(lambda: propagate(examples))
    right = classifier.predict(features[::50]) == truth[::50]
    return {"value": seconds, "accuracy": round(100 * right.mean(), 2)}


def large_pretraining(folder):
    """One epoch, which builds the graph."""
    options = "--recipe=small", "--epochs=1", "--set=image_size=16", "--set=batch_size=256"
    _command("pretrain", folder / "many", "--out", folder / "large-run", *options)
    return {"value": peak_gb()}


def propagate(_folder):
    from dn2a.classify.examples import Examples
    from dn2a.classify.propagate import spread_labels

    features, domains, labels, truth = embeddings()
    examples = Examples.of(features, domains).with_labels(labels, truth.max() + 1)
    seconds, (guesses, *_) = timed(lambda: spread_labels(examples))
    return {"value": len(labels) / seconds, "accuracy": round(100 * (guesses == truth).mean(), 2)}


def decode(folder):
    from dn2a.data.image_set import ImageSet
    from dn2a.data.reading import list_images

    images = ImageSet.examine(list_images(folder / "large").images)
    return {"value": rate(lambda: images.pixels(256), len(images))}


def show_help(_folder):
    return {"value": command_seconds("-m", "dn2a", "--help")}

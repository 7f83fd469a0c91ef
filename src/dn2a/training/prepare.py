"""Making a run's folder ready to train: new, or checked against what it already holds."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from dn2a.console import notice
from dn2a.data.dataset import Dataset, codes
from dn2a.data.store import build_store, store_side
from dn2a.data.survey import Survey
from dn2a.errors import DN2AError, some
from dn2a.files import check_ours, claiming, json_bytes, write_bytes
from dn2a.hardware import seeded
from dn2a.methods import Method, Sources, find_method
from dn2a.networks.encoder import Encoder
from dn2a.run import SETTINGS, Run, RunImages
from dn2a.settings import PretrainSettings, differences
from dn2a.tensors import read_tensors
from dn2a.training.checkpoint import Position, save_checkpoint

_START_AGAIN = "choose another --out, or pass --overwrite to start again"


def prepare_run(run: Run, data: Dataset, settings: PretrainSettings, overwrite: bool) -> None:
    """Leave in the folder all that `train` needs: settings, images, store and a checkpoint."""
    sources = data.sources(settings.holdout)
    check_ours(run.folder, SETTINGS, "run")
    fresh = overwrite or not run.checkpoint_file.exists()
    if not overwrite and (run.folder / SETTINGS).exists() and (not fresh or run.metrics):
        _check_settings(run, settings)
        if fresh:
            raise DN2AError(f"{run.checkpoint_file} is missing; {_START_AGAIN}")
    files = Survey.of(sources.paths)
    files.report_unreadable()
    # Ordered by content, so that neither class folders nor file names change the batches.
    order = np.lexsort((files.digests, codes(sources.domains), sources.splits != "train"))
    sources = replace(sources, paths=np.array([os.path.abspath(p) for p in sources.paths], object))
    sources, files = sources[order], files[order]
    if fresh:
        _start(run, sources, files, settings, overwrite)
    else:
        with claiming(run.folder, SETTINGS, "run"):
            _resume(run, sources, files, settings)


def build_method(encoder: Encoder, settings: PretrainSettings, images: RunImages) -> Method:
    count = images.training_count
    with seeded(settings.seed):
        sources = Sources(count, len(set(images.data.domains[:count])))
        return find_method(settings.method)(encoder, settings, sources)


def _check_settings(run: Run, settings: PretrainSettings) -> None:
    saved = run.settings
    # A setting that did not exist when the run began had its default.
    defaults = type(settings)().model_dump(mode="json")
    if changed := differences({**defaults, **saved}, settings.model_dump(mode="json")):
        longer = ""
        if len(changed) == 1 and saved["epochs"] != settings.epochs:
            longer = f" (to train on from it, use a new --out with --set start_from={run.folder})"
        raise DN2AError(
            f"{run.folder} holds a run with other settings: {some(changed, 3)}{longer}; "
            f"{_START_AGAIN}"
        )


def _start(
    run: Run, data: Dataset, files: Survey, settings: PretrainSettings, overwrite: bool
) -> None:
    earlier = Run(Path(settings.start_from)) if settings.start_from else None
    encoder = _first_encoder(settings, earlier, run)
    training = files[data.splits == "train"]
    if training.readable.sum() < 2:
        raise DN2AError("pretraining needs at least two training images")
    encoder.adopt_intensity(training.intensity)
    inherited = earlier.read_images().trained_on.tolist() if earlier else []
    images = RunImages(data, files.digests, encoder.spec.intensity, inherited)
    build_method(encoder, settings, images)  # a method may refuse, before anything is deleted

    with claiming(run.folder, SETTINGS, "run"):
        if run.checkpoint_file.exists() and not overwrite:
            raise DN2AError(f"another command has just begun a run in {run.folder}")
        marker = json_bytes(settings.model_dump(mode="json"))
        if not (run.folder / SETTINGS).exists():
            write_bytes(run.folder / SETTINGS, marker)
        # Decoded beside the old run, so that bad data cannot cost the user that run.
        new_store = run.folder / ".partial-store"
        side = store_side(settings.image_size, settings.view_scale)
        build_store(new_store, files, side, images.intensity)
        run.clear()
        write_bytes(run.folder / SETTINGS, marker)
        new_store.replace(run.store_file)
        images = replace(images, data=data[files.readable], digests=files.digests[files.readable])
        run.write_images(images)
        method = build_method(encoder, settings, images)
        if earlier:
            _continue_from(earlier, method)
        save_checkpoint(run, method, {}, Position())


def _first_encoder(settings: PretrainSettings, earlier: Run | None, run: Run) -> Encoder:
    if earlier is None:
        return Encoder.create(settings.backbone, **settings.encoder.model_dump())
    if not earlier.checkpoint_file.exists() or earlier.folder.resolve() == run.folder.resolve():
        raise DN2AError(f"start_from must name another run, and {earlier.folder} is none")
    encoder, names = Encoder.load(earlier.folder), {"image_size", "outlines"}
    saved = {"backbone": earlier.settings["backbone"], **encoder.spec.model_dump(include=names)}
    asked = {"backbone": settings.backbone, **settings.encoder.model_dump(include=names)}
    if changed := differences(saved, asked):
        raise DN2AError(f"cannot start from {earlier.folder}: {some(changed)}")
    return encoder


def _continue_from(earlier: Run, method: Method) -> None:
    """Take over every tensor of the earlier method that this one has too."""
    saved, _ = read_tensors(earlier.checkpoint_file)
    state = method.state_dict()
    for name, tensor in state.items():
        if (old := saved.get(f"method.{name}")) is not None and old.shape == tensor.shape:
            state[name] = old
    method.load_state_dict(state)


def _resume(run: Run, data: Dataset, files: Survey, settings: PretrainSettings) -> None:
    saved = run.read_images()
    side = store_side(settings.image_size, settings.view_scale)
    known = np.isin(files.digests, saved.digests)
    if (strangers := files.readable & ~known).any():  # new, or unreadable then as now
        files.problems[strangers] = files[strangers].decoding_problems(saved.intensity)
    data, files = data[files.readable], files[files.readable]

    now, then = (
        list(zip(digests.tolist(), own.domains, own.splits, own.groups, strict=True))
        for digests, own in ((files.digests, data), (saved.digests, saved.data))
    )
    if now != then:
        gone, new = set(then) - set(now), set(now) - set(then)
        changed = {p for p, key in zip(saved.data.paths, then, strict=True) if key in gone}
        changed |= {p for p, key in zip(data.paths, now, strict=True) if key in new}
        raise DN2AError(
            f"the data changed since {run.folder} began ({len(then):,} images then, {len(now):,} "
            f"now; differing: {some(sorted(changed), 3) or 'copies of images'}); {_START_AGAIN}"
        )
    run.write_images(replace(saved, data=data))  # files may have moved, and labels changed
    if len(run.metrics) < settings.epochs and not run.store_file.exists():
        notice("Decoding the images again.")
        build_store(run.store_file, files, side, saved.intensity)

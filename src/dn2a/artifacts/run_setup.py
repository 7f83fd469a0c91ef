"""Making a run's folder ready, new or checked against what it holds, and training it."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from dn2a import distributed
from dn2a._util.files import check_ours, claiming, json_bytes, reading, write_bytes
from dn2a._util.hardware import pick_device, seeded
from dn2a._util.notices import notice
from dn2a._util.pixel_rules import DEFAULT_RULES, PixelRules
from dn2a.artifacts.run import SETTINGS, Run
from dn2a.data.decoding import decode_as_format_1
from dn2a.data.image_set import ImageSet
from dn2a.data.sources import absolute
from dn2a.data.store import ImageStore, build_store, store_side
from dn2a.data.table import Table, codes
from dn2a.errors import DN2AError, some
from dn2a.methods import Method, Sources, find_method
from dn2a.networks.encoder import SPEC, Encoder, EncoderSpec
from dn2a.settings import PretrainSettings, differences
from dn2a.training.loop import Loop
from dn2a.training.state import Position, TrainingImages

_START_AGAIN = "choose another --out, or pass --overwrite to start again"


def prepare_run(run: Run, data: Table, settings: PretrainSettings, overwrite: bool) -> None:
    """Leave in the folder all that `train` needs: settings, images, store and a checkpoint."""
    sources = data.sources(settings.holdout)
    check_ours(run.folder, SETTINGS, "run")
    fresh = overwrite or not run.checkpoint_file.exists()
    if not overwrite and (run.folder / SETTINGS).exists() and (not fresh or run.metrics):
        _check_settings(run, settings)
        if fresh:
            raise DN2AError(f"{run.checkpoint_file} is missing; {_START_AGAIN}")
    rules = _saved_rules(settings.start_from if fresh else run.folder)
    files = ImageSet.examine(sources.images, rules)
    files.report_unreadable()
    # Ordered by content, so that neither class folders nor file names change the batches.
    order = np.lexsort((files.digests, codes(sources.domains), sources.splits != "train"))
    sources = replace(sources, images=np.array([*map(absolute, sources.images)], object))
    sources, files = sources[order], files[order]
    if fresh:
        _start(run, sources, files, settings, overwrite)
    else:
        with claiming(run.folder, SETTINGS, "run"):
            _resume(run, sources, files, settings, rules)


def _saved_rules(folder: str | Path | None) -> PixelRules:
    if folder and Path(folder, SPEC).is_file():
        return EncoderSpec.load(Path(folder)).pixel_rules
    return DEFAULT_RULES


def train(folder: Path, pause_at: float = 1.0) -> None:
    """Train a prepared run from its checkpoint to its end, or to the share `pause_at` of it.

    It needs only the folder, so any process can call it.
    """
    run, leads = Run(folder), distributed.rank() == 0
    with ExitStack() as stack:
        if leads:
            stack.enter_context(claiming(folder, SETTINGS, "run"))
        distributed.wait_for_all()
        if len(run.read_checkpoint().position.metrics) < run.settings["epochs"]:
            _resumed_loop(run).run(pause_at)
        else:
            notice(f"{folder} has already finished.")
        if leads and pause_at == 1:
            run.store_file.unlink(missing_ok=True)


def _resumed_loop(run: Run) -> Loop:
    images, checkpoint = run.read_images(), run.read_checkpoint()
    settings = find_method(run.settings["method"]).Settings.from_values(run.settings)
    method = build_method(Encoder.load(run.folder), settings, images)
    with reading(run.checkpoint_file):
        method.load_state_dict(checkpoint.method)
    side = store_side(settings.image_size, settings.view_scale)
    store = ImageStore(run.store_file, len(images.data), side, pick_device())
    return Loop(method, images, store, checkpoint, run)


def build_method(encoder: Encoder, settings: PretrainSettings, images: TrainingImages) -> Method:
    count = images.training_count
    with seeded(settings.seed):
        sources = Sources(count, len(set(images.data.domains[:count])))
        return find_method(settings.method)(encoder, settings, sources)


def _check_settings(run: Run, settings: PretrainSettings) -> None:
    saved = run.settings
    # A setting that did not exist when the run began had its default.
    defaults = type(settings)().model_dump(mode="json")
    asked, idle = settings.model_dump(mode="json"), dict.fromkeys(settings.unused())
    if changed := differences(defaults | saved | idle, asked | idle):
        longer = ""
        if len(changed) == 1 and saved["epochs"] != settings.epochs:
            longer = f" (to train on from it, use a new --out with --set start_from={run.folder})"
        raise DN2AError(
            f"{run.folder} holds a run with other settings: {some(changed, 3)}{longer}; "
            f"{_START_AGAIN}"
        )


def _start(
    run: Run, data: Table, files: ImageSet, settings: PretrainSettings, overwrite: bool
) -> None:
    earlier = Run(Path(settings.start_from)) if settings.start_from else None
    encoder = _first_encoder(settings, earlier, run)
    training = files[data.splits == "train"]
    if training.readable.sum() < 2:
        raise DN2AError("pretraining needs at least two training images")
    encoder = encoder.with_pixel_rules(training.pixel_rules)
    inherited = earlier.read_images().trained_on.tolist() if earlier else []
    images = TrainingImages(data, files.digests, inherited)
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
        build_store(new_store, files, side, encoder.spec.pixel_rules)
        run.clear()
        write_bytes(run.folder / SETTINGS, marker)
        new_store.replace(run.store_file)
        images = replace(images, data=data[files.readable], digests=files.digests[files.readable])
        run.write_images(images)
        method = build_method(encoder, settings, images)
        if earlier:
            _continue_from(earlier, method)
        run.write_checkpoint(method, {}, Position())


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
    saved, state = earlier.read_checkpoint().method, method.state_dict()
    for name, tensor in state.items():
        if (old := saved.get(name)) is not None and old.shape == tensor.shape:
            state[name] = old
    method.load_state_dict(state)


def _resume(
    run: Run, data: Table, files: ImageSet, settings: PretrainSettings, rules: PixelRules
) -> None:
    saved = run.read_images()
    side = store_side(settings.image_size, settings.view_scale)
    # These are new, or were unreadable when the run began and stay left out.
    strangers = np.flatnonzero(files.readable & ~np.isin(files.digests, saved.digests))
    if rules.version == 1:
        list(files.each(lambda c: decode_as_format_1(c, 8, rules), "Checking", strangers))
    else:
        files.check(rules, strangers)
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
        build_store(run.store_file, files, side, rules)

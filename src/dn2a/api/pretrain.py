"""`pretrain`: train an encoder without labels."""

from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dn2a import distributed
from dn2a._util.files import PathLike
from dn2a._util.outputs import refuse_inputs
from dn2a.api.options import Names, as_names, check_devices, overrides
from dn2a.artifacts.run import Run
from dn2a.artifacts.run_setup import prepare_run, train
from dn2a.data.reading import Data, read_data
from dn2a.distributed.launcher import launch
from dn2a.errors import DN2AError
from dn2a.methods import resolve_settings


def pretrain(
    data: Data,
    out: PathLike,
    *,
    recipe: PathLike = "adapt",
    method: str | None = None,
    holdout: Names = None,
    epochs: int | None = None,
    seed: int | None = None,
    devices: int = 1,
    settings: Mapping[str, Any] | None = None,
    tensorboard: bool = False,
    overwrite: bool = False,
) -> Run:
    """Train an encoder on the source domains, without labels. The same call again resumes.

    Args:
        data: folders `domain/class/image`, manifests, or anything else that `read_data` takes.
        out: the run's folder.
        recipe: `adapt`, `adapt-dinov2`, `scratch`, `small`, `paper`, `best` or a TOML file.
        method: `dn2a` by default; another built-in one, or `module:Class`.
        holdout: domains to leave unseen.
        epochs, seed, settings: override the recipe.
        devices: processes to start on this machine.
        tensorboard: also write the metrics for TensorBoard, into the run's folder.
        overwrite: start again in a folder that holds a run.
    """
    check_devices(devices)
    if tensorboard and not find_spec("tensorboard"):
        raise DN2AError("--tensorboard needs: pip install tensorboard")
    asked = overrides(settings, method=method, holdout=as_names(holdout), epochs=epochs, seed=seed)
    resolved, run = resolve_settings(recipe, asked).refusing_unused(asked), Run(Path(out))
    refuse_inputs(run.folder.glob("*.safetensors"), [resolved.encoder.weights])
    with distributed.joined():
        if distributed.rank() == 0:
            prepare_run(run, read_data(data), resolved, overwrite)
            if tensorboard:
                run.tensorboard_folder.mkdir(exist_ok=True)
        if devices > 1 and distributed.world_size() == 1:
            launch(devices, train, run.folder)
        else:
            train(run.folder)
    return run

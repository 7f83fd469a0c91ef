"""The training loop."""

import math
import os
import shutil
import time
from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from dn2a import distributed
from dn2a._util.hardware import describe, pick_device, seeded, tuned_convolutions
from dn2a._util.notices import duration, notice, progress, warn
from dn2a._util.process import reusing_memory, stop_requests
from dn2a.data.store import ImageStore
from dn2a.data.table import group_codes
from dn2a.methods import Embedded, Method
from dn2a.training.batches import Batches
from dn2a.training.logs import Board, summary
from dn2a.training.monitors import Monitors
from dn2a.training.state import Checkpoint, Recorder, TrainingImages, not_finite
from dn2a.training.step import Step

_MONITORED_BATCHES = 32
_SNAPSHOTS = 4
_COLLAPSED_SPREAD = 0.02
_SAVE_EVERY_SECONDS = 300
_WORK_PER_SAVE = 20  # save at an epoch's end, unless that would take over 5 % of the time
_STEPS_WORTH_COMPILING = 5000


def _can_compile() -> bool:
    """For a GPU, torch needs Triton, and Triton a C compiler."""
    from torch.utils._triton import has_triton

    return has_triton() and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))


def _compiler(device: torch.device, steps: int) -> str | None:
    asked = os.environ.get("DN2A_COMPILE")
    worthwhile = device.type == "cuda" and steps >= _STEPS_WORTH_COMPILING and _can_compile()
    return "inductor" if (worthwhile if asked is None else asked == "1") else None


class Loop:
    """Trains a method, which holds the checkpoint's weights, on from that checkpoint."""

    def __init__(
        self,
        method: Method,
        images: TrainingImages,
        store: ImageStore,
        checkpoint: Checkpoint,
        run: Recorder,
    ) -> None:
        self._run, self._leads, device = run, distributed.rank() == 0, pick_device()
        self._method, self._settings, self._store = method, method.settings, store
        self._groups = torch.from_numpy(group_codes(images.data.groups[: images.training_count]))
        self._digests, self._position = torch.from_numpy(images.digests), checkpoint.position
        self._batches = Batches(method, images, store, device)
        self._monitors = Monitors(method, images, store, device)
        steps_left = self._batches.total - self._position.step
        self._step = Step(method, device, _compiler(device, steps_left))
        self._step.load_optimizer_state(checkpoint.optimizer)

        self._board = Board(run.tensorboard_folder if self._leads else None, self._position.metrics)
        self._pending: dict[str, Tensor] = {}
        self._saved_at = self._clock = time.perf_counter()
        self._save_seconds = self._seconds_before_epoch = 0.0
        resumed = f", resuming at step {self._position.step:,}" if self._position.step else ""
        notice(
            f"Training {self._settings.method} on {images.training_count:,} images of "
            f"{self._method.sources.domains} domains: {self._settings.epochs:,} epochs, "
            f"{self._batches.total:,} steps{resumed}; "
            f"{distributed.world_size()} x {describe(device)}"
        )

    def run(self, pause_at: float) -> None:
        position, batches = self._position, self._batches
        if self._leads:
            self._run.write_metrics(position.metrics)  # drops epochs later than the checkpoint
            if position.step == 0:
                self._snapshot(0, self._monitors.features(self._monitors.sample))
        first_step, last_step = position.step, int(pause_at * batches.total)
        with (
            closing(self._board),
            closing(self._store),
            reusing_memory(),
            tuned_convolutions(),
            stop_requests() as stop,
            progress("Training", batches.total, first_step) as advance,
        ):
            self._clock = started = time.perf_counter()
            while position.step < last_step:
                self._take_step()
                advance(1)
                # Timed after the first steps, which compile and warm up.
                if position.step == first_step + 2:
                    started = time.perf_counter()
                elif position.step == first_step + 5:
                    self._collect()
                    pace = (time.perf_counter() - started) / 3
                    steps = batches.total - position.step
                    left = pace * steps + self._seconds_before_epoch * (steps // batches.per_epoch)
                    notice(f"About {duration(left)} left.")

                epoch_ended = position.step % batches.per_epoch == 0
                if epoch_ended:
                    self._end_epoch()
                stopping = distributed.anyone(stop.is_set())
                unsaved = time.perf_counter() - self._saved_at
                due = _WORK_PER_SAVE * self._save_seconds if epoch_ended else _SAVE_EVERY_SECONDS
                if stopping or position.step == last_step or unsaved > due:
                    self._save()
                if stopping and position.step < batches.total:
                    distributed.wait_for_all()
                    notice(f"Saved at step {position.step:,}. The same command resumes.")
                    raise KeyboardInterrupt
        distributed.wait_for_all()

    def _take_step(self) -> None:
        step, batches = self._position.step, self._batches
        place = step % batches.per_epoch
        with seeded(
            int(np.random.SeedSequence([self._settings.seed, 2, step]).generate_state(1)[0])
        ):
            if place == 0:
                began = time.perf_counter()
                with torch.no_grad():
                    self._method.before_epoch(step // batches.per_epoch, self._embed_all)
                self._seconds_before_epoch = time.perf_counter() - began
            batch = batches[step]
            output = self._step(batch)
        counts = {"loss": output.loss, **output.metrics}
        if place % math.ceil(batches.per_epoch / _MONITORED_BATCHES) == 0:
            counts |= self._monitors.on_batch(batch, output.embeddings)
        for name, value in counts.items():
            self._pending[name] = self._pending.get(name, 0) + value.detach().double()
        self._position.step += 1

    def _embed_all(self) -> Embedded:
        domains = self._batches.domains
        # From one process only: without SyncBatchNorm, each has other running statistics.
        if self._leads:
            features = self._monitors.features(np.arange(len(domains)))
        else:
            features = torch.zeros(len(domains), self._method.encoder.width, device=domains.device)
        rows = np.arange(len(domains))
        pixels = (self._store[rows[start : start + 64]] for start in rows[::64])
        groups = self._groups.to(domains.device)
        return Embedded(distributed.summed(features), domains, groups, pixels)

    def _collect(self) -> None:
        """Move the device's running sums into the position. The loop waits for a GPU only here."""
        totals = self._position.totals
        for name, value in self._pending.items():
            totals[name] = totals.get(name, 0.0) + value.item()
        self._pending.clear()
        now = time.perf_counter()
        totals["seconds"] = totals.get("seconds", 0.0) + now - self._clock
        self._clock = now
        if not math.isfinite(totals.get("loss", 0.0)):
            raise not_finite(self._position.step)

    def _end_epoch(self) -> None:
        self._collect()
        position, batches, epochs = self._position, self._batches, self._settings.epochs
        totals, position.totals = position.totals, {}
        epoch, seconds = position.step // batches.per_epoch, totals.pop("seconds")
        line: dict[str, float] = {"epoch": epoch}
        for name, total in totals.items():
            if not name.endswith("/of") and (tries := totals.get(f"{name}/of", batches.per_epoch)):
                line[name] = total / tries
        views = batches.per_epoch * batches.size * self._method.view_count
        line |= {"views_per_second": views / seconds, "seconds": seconds}
        position.metrics.append(line)
        if self._leads:
            features = self._monitors.features(self._monitors.sample)
            line |= self._monitors.source_knn(features)
            if epoch * _SNAPSHOTS // epochs > (epoch - 1) * _SNAPSHOTS // epochs:
                self._snapshot(epoch, features)
            self._run.write_metrics(position.metrics)
            self._board.add(line)
            notice(summary(line, epochs, seconds + time.perf_counter() - self._clock))
            if line["spread"] < _COLLAPSED_SPREAD:
                warn(
                    "Warning: the features have collapsed; all images get nearly the same one. "
                    "Check that the images differ, or lower learning_rate."
                )
        self._clock = time.perf_counter()

    def _snapshot(self, epoch: int, features: Tensor) -> None:
        self._run.write_snapshot(epoch, features, self._digests[self._monitors.sample])

    def _save(self) -> None:
        self._collect()
        if self._leads:
            self._run.write_checkpoint(self._method, self._step.optimizer_state(), self._position)
        self._saved_at = time.perf_counter()
        self._save_seconds, self._clock = self._saved_at - self._clock, self._saved_at

"""One training step: views, forward, backward and update, with nothing read back to the host."""

import warnings
from collections.abc import Callable

import torch
from timm.layers import convert_sync_batchnorm
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from dn2a import distributed
from dn2a._util.hardware import autocast, pick_dtype
from dn2a.methods import Batch, Method, Output
from dn2a.networks.memory import Queue
from dn2a.networks.schedule import schedule


class Step:
    """Owns the optimiser, and the method as it is wrapped for devices and the compiler."""

    def __init__(self, method: Method, device: torch.device, compiler: str | None = None) -> None:
        self.method = method.to(device).train()
        for module in method.modules():
            if isinstance(module, nn.Conv2d):
                module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device, self._dtype = device, pick_dtype(device)

        self._forward: Callable[[Batch], Output] = method
        alone = distributed.world_size() == 1
        if not alone:
            if device.type == "cuda":
                convert_sync_batchnorm(method)  # torch's own would drop BatchNormAct2d's activation
            # Queues are equal by construction, so copying them at each step would be waste.
            # torch 2.14 renames the argument, and 2.11 does not know the new name.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self._forward = DistributedDataParallel(
                    method, broadcast_buffers=False, gradient_as_bucket_view=True
                )
        if compiler:
            # Earlier runs of this process would count against the limit on recompilations.
            torch._dynamo.reset_code(type(method).forward.__code__)
            self._forward = torch.compile(
                self._forward, backend=compiler, fullgraph=alone, dynamic=False
            )

        self._parameters = {n: p for n, p in method.named_parameters() if p.requires_grad}
        self._queues = [module for module in method.modules() if isinstance(module, Queue)]
        self._rate = torch.zeros((), device=device)
        self._optimizer = torch.optim.AdamW(
            self._parameters.values(),
            lr=self._rate,
            weight_decay=method.settings.weight_decay,
            fused=True,
            capturable=device.type == "cuda",
        )

    def __call__(self, batch: Batch) -> Output:
        settings = self.method.settings
        factor = schedule(batch.progress, settings.learning_rate_warmup)
        self._rate.copy_(settings.learning_rate * factor)
        with autocast(self._device, self._dtype):
            output = self._forward(batch)
        self._optimizer.zero_grad()
        output.loss.backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()
        with torch.no_grad():
            for queue in self._queues:
                queue.commit()
            self.method.after_step(batch.progress)
        return output

    def optimizer_state(self) -> dict[str, Tensor]:
        return {
            f"{name}/{key}": value
            for name, parameter in self._parameters.items()
            for key, value in self._optimizer.state.get(parameter, {}).items()
        }

    def load_optimizer_state(self, saved: dict[str, Tensor]) -> None:
        for entry, value in saved.items():
            name, _, key = entry.partition("/")
            parameter = self._parameters[name]
            # The fused optimiser needs each moment laid out as its parameter is.
            moment = torch.empty_like(parameter).copy_(value) if key != "step" else value
            self._optimizer.state[parameter][key] = moment.detach().to(self._device, copy=True)

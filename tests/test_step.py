"""What makes the step fast on a GPU, as far as a CPU can prove it."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.func import functional_call
from torch.utils._python_dispatch import TorchDispatchMode

from dn2a._util.hardware import seeded
from dn2a.augment import views
from dn2a.methods import METHODS, Batch, Embedded, Sources, find_method, resolve_settings
from dn2a.networks.encoder import Encoder
from dn2a.networks.schedule import schedule
from dn2a.training.step import Step

EVERY_STEP = [*((name, "small") for name in METHODS), ("dn2a", "scratch")]


def make_step(name, device="cpu", compiler=None, recipe="small", **changes):
    settings = resolve_settings(recipe, {"method": name, "image_size": 16, **changes})
    encoder = Encoder.create(settings.backbone, settings.image_size, pretrained=False)
    torch.manual_seed(0)
    method = find_method(name)(encoder, settings, Sources(images=64, domains=3))
    step = Step(method, torch.device(device), compiler)
    features, domains = torch.randn(64, encoder.width), torch.arange(64) % 3
    with torch.no_grad():
        columns = (t.to(device) for t in (features, domains, torch.arange(64)))
        embedded = Embedded(*columns, iter([torch.randint(256, (64, 3, 24, 24), device=device)]))
        for epoch in (0, int(getattr(settings, "neighbor_start", 0) * settings.epochs)):
            method.before_epoch(epoch, lambda: embedded)
    return step


def make_batch(step, progress, device="cpu"):
    method, random = step.method, torch.Generator().manual_seed(int(100 * progress))
    parts = (
        torch.randint(0, 256, (12, 3, 24, 24), dtype=torch.uint8, generator=random),
        torch.rand(method.view_count, 12, method.augment.noise_size, generator=random),
        torch.arange(12) % 3,
        torch.arange(12),
        torch.tensor(progress),
    )
    return Batch(*(part.to(device) for part in parts))


class HostReads(TorchDispatchMode):
    """Records operations whose result or shape the host would have to wait for."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags)
        if func in (torch.ops.aten.index.Tensor, torch.ops.aten.index_put_.default):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        if waits:
            self.found.append(func)
        return func(*args, **(kwargs or {}))


def test_the_detector_sees_host_reads():
    values = torch.arange(3.0)
    with HostReads() as reads:
        values.sum().item(), values[values > 0], values.nonzero(), values[torch.tensor([1])]
    assert len(reads.found) == 3


@pytest.mark.parametrize(("name", "recipe"), EVERY_STEP)
def test_the_whole_step_makes_no_host_read(name, recipe, monkeypatch):
    monkeypatch.setattr(views, "_is_eager_cpu", lambda images: False)
    step = make_step(name, recipe=recipe)
    batches = [make_batch(step, progress) for progress in (0.0, 0.5)]
    with HostReads() as reads:
        losses = [step(batch).loss for batch in batches]
    assert reads.found == []
    assert all(loss.isfinite() for loss in losses)


@pytest.mark.parametrize(
    ("name", "recipe"), [("dn2a", "paper"), ("dn2a", "best"), ("simclr", "paper")]
)
def test_one_graph_serves_both_sides_of_the_switch(name, recipe, monkeypatch):
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    torch._dynamo.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled, eager = (
        make_step(name, compiler=c, recipe=recipe, backbone="resnet_small") for c in (counter, None)
    )
    for progress, weight in ((0.0, 0), (0.099, 0), (0.1, 1), (0.9, 1)):
        with seeded(0):
            ours = compiled(make_batch(compiled, progress))
        with seeded(0):
            expected = eager(make_batch(eager, progress))
        assert ours.loss.item() == pytest.approx(expected.loss.item(), rel=0.02)
        assert ours.metrics.get("neighbor_weight", weight) == weight
    assert counter.frame_count == 1


@pytest.mark.parametrize("name", ["brad", "moco", "nnclr"])
def test_compiled_gradients_are_those_of_the_queue_before_the_step(name, monkeypatch):
    monkeypatch.setenv("DN2A_PRECISION", "float32")
    gradients = []
    for compiler in ("aot_eager_decomp_partition", None):
        step = make_step(name, compiler=compiler, views="crop", learning_rate=1e-9)
        for progress in (0.0, 0.5):
            step(make_batch(step, progress))
        gradients.append(step.method.head[0].weight.grad)
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-3)


def test_one_process_compiles_any_number_of_runs():
    with torch._dynamo.config.patch(recompile_limit=1):
        for temperature in (0.1, 0.2):
            step = make_step("simclr", compiler="eager", views="crop", temperature=temperature)
            assert step(make_batch(step, 0.0)).loss.isfinite()


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs torch's CUDA build")
@pytest.mark.parametrize(("name", "recipe"), EVERY_STEP)
def test_every_tensor_of_the_cuda_path_is_on_the_gpu(name, recipe):
    method = make_step(name, recipe=recipe).method
    state = dict(method.named_parameters()) | dict(method.named_buffers())
    batch = make_batch(SimpleNamespace(method=method), 0.5)
    with FakeTensorMode() as fake, torch.no_grad():

        def on_gpu(tensor):
            return fake.from_tensor(tensor).to("cuda")

        moved = {key: on_gpu(tensor) for key, tensor in state.items()}
        output = functional_call(method, moved, (Batch(*map(on_gpu, batch[:5])),))
    assert (output.loss.device.type, output.loss.shape) == ("cuda", ())


def test_the_schedule_is_a_cosine_after_its_warmup():
    progress = torch.tensor([0.0, 0.25, 0.5, 1.0])
    expected = [1, (1 + math.cos(math.pi / 4)) / 2, 0.5, 0]
    assert schedule(progress, 0).tolist() == pytest.approx(expected, abs=1e-6)
    assert schedule(progress, 0.1).tolist() == pytest.approx([0.01, *expected[1:]], abs=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("compiler", [None, "inductor"])
def test_on_a_gpu_the_step_matches_the_cpu_and_never_waits(compiler):
    on_cpu, on_gpu = make_step("dn2a"), make_step("dn2a", "cuda", compiler)
    expected = on_cpu(make_batch(on_cpu, 0.0)).loss.item()
    assert on_gpu(make_batch(on_gpu, 0.0, "cuda")).loss.item() == pytest.approx(expected, rel=0.05)
    batch = make_batch(on_gpu, 0.5, "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = on_gpu(batch).loss
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()

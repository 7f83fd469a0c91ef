"""What methods remember between steps. All of it lies in buffers, so checkpoints hold it."""

import copy

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize


class Momentum(nn.Module):
    """A copy of a network that follows it as a moving average, and takes no gradient."""

    def __init__(self, online: nn.Module) -> None:
        super().__init__()
        self.network = copy.deepcopy(online).requires_grad_(False)

    @torch.no_grad()
    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs).float()

    def follow(self, online: nn.Module, keep: Tensor | float) -> None:
        ours: list[Tensor] = list(self.network.parameters())
        theirs: list[Tensor] = list(online.parameters())
        steps = torch._foreach_sub(theirs, ours)
        torch._foreach_mul_(steps, 1 - keep)  # type: ignore[call-overload]
        torch._foreach_add_(ours, steps)


class Queue(nn.Module):
    """The latest unit-length keys, each with its image's domain and row. Starts as noise."""

    keys: Tensor
    domains: Tensor
    rows: Tensor
    next: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        self.register_buffer("keys", normalize(torch.randn(length, width), dim=1))
        self.register_buffer("domains", torch.full((length,), -1))
        self.register_buffer("rows", torch.full((length,), -1))
        self.register_buffer("next", torch.zeros((), dtype=torch.long))
        self._waiting: list[tuple[Tensor, Tensor, Tensor]] = []

    def push(self, keys: Tensor, domains: Tensor, rows: Tensor) -> None:
        """The keys join at `commit`: a compiled backward pass reads the queue again."""
        length = len(self.keys)
        self._waiting.append((keys.detach()[:length], domains[:length], rows[:length]))

    def commit(self) -> None:
        for keys, domains, rows in self._waiting:
            places = (self.next + torch.arange(len(keys), device=keys.device)) % len(self.keys)
            self.keys.index_copy_(0, places, normalize(keys, dim=1))
            self.domains.index_copy_(0, places, domains)
            self.rows.index_copy_(0, places, rows)
            self.next.add_(len(places)).remainder_(len(self.keys))
        self._waiting.clear()


class Adversaries(nn.Module):
    """AdCo's negatives: banks of free vectors that climb the loss, by SGD with momentum."""

    vectors: Tensor
    velocity: Tensor
    filled: Tensor

    def __init__(self, banks: int, length: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", normalize(torch.randn(banks, length, width), dim=2))
        self.register_buffer("velocity", torch.zeros(banks, length, width))
        self.register_buffer("filled", torch.tensor(False))

    @property
    def unit(self) -> Tensor:
        return normalize(self.vectors, dim=2)

    def fill(self, bank: int, keys: Tensor) -> None:
        picks = torch.randint(len(keys), self.vectors.shape[1:2], device=keys.device)
        self.vectors[bank] = normalize(keys[picks], dim=1)
        self.filled.fill_(True)

    def gradient(
        self, queries: Tensor, keys: Tensor, weights: Tensor, temperature: float
    ) -> Tensor:
        """Of the mean cross-entropy of picking one's key among the batch's keys and one bank.

        `weights` is banks x B: how much each query counts for each bank.
        """
        queries, keys, unit = normalize(queries, dim=1), normalize(keys, dim=1), self.unit
        logits = torch.cat([queries @ unit.mT, (queries @ keys.T).expand(len(unit), -1, -1)], dim=2)
        chances = (logits / temperature).softmax(dim=2)[..., : unit.shape[1]] * weights[..., None]
        towards = chances.mT @ queries / (temperature * len(queries))
        along = (towards * unit).sum(dim=2, keepdim=True)
        return (towards - along * unit) / self.vectors.norm(dim=2, keepdim=True)

    def climb(self, gradient: Tensor, rate: float) -> None:
        self.velocity.mul_(0.9).add_(gradient).sub_(self.vectors, alpha=1e-4)
        self.vectors.add_(self.velocity, alpha=rate)

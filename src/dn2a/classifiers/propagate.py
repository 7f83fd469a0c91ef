"""`propagate`: spread a few labels along the dual neighbours, then fit on all source images."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dn2a.classifiers.problem import Problem
from dn2a.graph import Graph, diffuse
from dn2a.head import Head

_SHRINKAGE = 0.5
_REFINEMENTS = 2


def discriminant(x: Tensor, labels: Tensor, weights: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """Weighted linear discriminant analysis with equal priors: a weight matrix and biases.

    It discounts the directions in which a class varies, and domains are among those.
    """
    totals = torch.zeros(classes).index_add_(0, labels, weights)
    sums, scatter = torch.zeros(classes, x.shape[1]), torch.zeros(x.shape[1], x.shape[1])
    for rows in (weights > 0).nonzero()[:, 0].split(8192):
        block = x[rows]
        weighted = block * weights[rows, None]
        sums.index_add_(0, labels[rows], weighted)
        scatter.addmm_(weighted.T, block)
    present = totals > 0
    means = sums / totals.clamp(min=1e-30)[:, None]
    within = (scatter - sums.T @ means) / totals.sum()
    # The floor serves when each class has a single image.
    variance = within.diagonal().mean().clamp(min=1e-2 / x.shape[1])
    within.diagonal().add_(_SHRINKAGE * variance)
    weight = torch.linalg.solve(within, means.T).T
    # A rare class lies far from the overall mean, where a new domain's images seldom reach.
    # Moving each class halfway (on a log scale) to the average distance evens the contest.
    distances = (weight * means).sum(dim=1).clamp(min=1e-12)
    scale = (distances[present].mean() / distances) ** 0.25
    return weight * scale[:, None], torch.where(present, -distances * scale**2 / 2, -torch.inf)


class Propagation:
    """A fitter. The graph is built once; a fit on fewer images uses its part of it."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._rows = problem, ~problem.validation
        self._features = problem.features if self._rows.all() else problem.features[self._rows]
        self._graph = Graph.of(
            self._features, problem.domains[self._rows], problem.groups[self._rows]
        )

    def __call__(self, usable: Tensor, labels: Tensor) -> Head:
        usable, classes = usable[self._rows], self._problem.class_count
        guesses, weights = self.guess(usable, labels[self._rows].where(usable, -1))
        features = self._features if usable.all() else self._features[usable]
        guesses, weights = guesses[usable], weights[usable]
        # The pooled mean, not each domain's: prediction is to need no domain and no other image.
        x = normalize(features, dim=1)
        centre = x.mean(dim=0)
        x = normalize(x.sub_(centre), dim=1, out=x)
        head = Head(*discriminant(x, guesses, weights, classes), classes, centre=centre)
        return head.describe_sources(features, guesses, weights)

    def guess(self, usable: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """A class for each training image, and a weight that is 1 for a given label."""
        graph, classes, given = self._graph, self._problem.class_count, labels >= 0
        adjacency = graph.adjacency(usable)
        counts_once = usable & (graph.node == torch.arange(len(usable)))

        def decide(scores: Tensor) -> tuple[Tensor, Tensor]:
            top, best = scores.max(dim=1)
            confidence = top / scores.sum(dim=1).clamp(min=1e-30)
            return labels.where(given, best), (confidence**2 * counts_once).masked_fill(given, 1)

        seeds = torch.zeros(len(usable), classes)
        seeds[graph.node[given], labels[given]] = 1
        spread = diffuse(adjacency, seeds, keep=0.98, steps=60)
        # Between equal classes and the labels' own shares, since either may be the truth.
        spread *= seeds.sum(dim=0).sqrt() / spread.sum(dim=0).clamp(min=1e-30)
        guesses, first_weights = decide(spread)
        del seeds, spread

        # A linear fit carries labels to clusters that few edges reach; the graph then smooths it.
        weights = first_weights
        for _ in range(_REFINEMENTS):
            weight, bias = discriminant(graph.z, guesses, weights, classes)
            beliefs = torch.addmm(bias, graph.z, weight.T).div_(4).softmax(dim=1)
            beliefs[given] = 0
            beliefs[given, labels[given]] = 1
            guesses, weights = decide(diffuse(adjacency, beliefs, keep=0.8, steps=10))
            weights *= first_weights
        return guesses, weights

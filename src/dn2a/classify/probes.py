"""Classifiers that use the labelled images alone."""

import numpy as np

from dn2a._util.arrays import unit
from dn2a.classify.classifier import Classifier
from dn2a.classify.examples import Examples
from dn2a.classify.linear import regression
from dn2a.settings import FitSettings


def knn(examples: Examples) -> Classifier:
    """The class of the nearest labelled image, by cosine."""
    x, y = examples.labelled
    return examples.described(Classifier(unit(x), np.zeros_like(x[:, 0]), np.zeros_like(x[0]), y))


def logistic(examples: Examples) -> Classifier:
    """A class-balanced logistic regression. Features are scaled so that any encoder suits C = 1."""
    x, y = examples.labelled
    mean = x.mean(axis=0)
    scale = np.sqrt(np.square(x - mean).mean()).clip(min=1e-12)
    fitted = regression((x - mean) / scale, y, examples.class_count, strength=1)
    weight = fitted.weight / scale
    return examples.described(Classifier(weight, fitted.bias - weight @ mean))


def sgd_probe(settings: FitSettings, examples: Examples) -> Classifier:
    """The paper's linear probe, which is MoCo's: torch's SGD at rate 30 on raw features.

    The epoch is chosen on the validation images, or is the last where there are none.
    """
    import torch

    x, y = map(torch.from_numpy, examples.labelled)
    judged, truth = examples.features[examples.judges], examples.labels[examples.judges]
    random = torch.Generator().manual_seed(settings.seed)
    weight = 0.01 * torch.randn(examples.class_count, x.shape[1], generator=random)
    bias, targets = torch.zeros(examples.class_count), torch.eye(examples.class_count)
    optimizer = torch.optim.SGD([weight, bias], lr=settings.learning_rate or 30, momentum=0.9)
    milestones = [round(share * settings.epochs) for share in (0.6, 0.8)]
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones)
    best = -1
    for _ in range(settings.epochs):
        for rows in torch.randperm(len(x), generator=random).split(settings.batch_size or 256):
            error = (x[rows] @ weight.T + bias).softmax(dim=1) - targets[y[rows]]
            weight.grad, bias.grad = error.T @ x[rows] / len(rows), error.mean(dim=0)
            optimizer.step()
        scheduler.step()
        latest = Classifier(weight.numpy().copy(), bias.numpy().copy())
        if (right := (latest.predict(judged) == truth).sum()) >= best:
            best, kept = right, latest
    return examples.described(kept)

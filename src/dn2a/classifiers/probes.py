"""Classifiers that use the labelled images alone."""

import warnings

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from dn2a.classifiers.problem import Problem
from dn2a.head import Head
from dn2a.settings import FitSettings


def knn(problem: Problem, usable: Tensor, labels: Tensor) -> Head:
    """The class of the nearest labelled image, by cosine."""
    x, y = problem.training(usable, labels)
    head = Head(
        normalize(x, dim=1), torch.zeros(len(x)), problem.class_count, y, torch.zeros(x.shape[1])
    )
    return problem.described(head, usable, labels)


def logistic(problem: Problem, usable: Tensor, labels: Tensor) -> Head:
    """A class-balanced logistic regression. Features are scaled so that any encoder suits C = 1."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    x, y = problem.training(usable, labels)
    mean = x.mean(dim=0)
    scale = (x - mean).square().mean().sqrt().clamp(min=1e-12)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = LogisticRegression(class_weight="balanced", max_iter=300)
        fitted.fit(((x - mean) / scale).numpy(), y.numpy())
    weight = torch.zeros(problem.class_count, x.shape[1])
    bias = torch.full((problem.class_count,), -torch.inf)
    bias[fitted.classes_] = 0
    scored = fitted.classes_[-len(fitted.coef_) :]  # of two classes, the first scores zero
    weight[scored] = torch.from_numpy(fitted.coef_).float() / scale
    bias[scored] = torch.from_numpy(fitted.intercept_).float() - weight[scored] @ mean
    return problem.described(Head(weight, bias, problem.class_count), usable, labels)


def sgd_probe(problem: Problem, settings: FitSettings, usable: Tensor, labels: Tensor) -> Head:
    """The paper's linear probe, which is MoCo's: SGD at rate 30 on raw features.

    The epoch is chosen on the validation images, or is the last where there are none.
    """
    x, y = problem.training(usable, labels)
    judges = usable & problem.validation & (labels >= 0)
    random = torch.Generator().manual_seed(settings.seed)
    weight = 0.01 * torch.randn(problem.class_count, x.shape[1], generator=random)
    bias = torch.zeros(problem.class_count)
    optimizer = torch.optim.SGD([weight, bias], lr=settings.learning_rate or 30, momentum=0.9)
    milestones = [round(share * settings.epochs) for share in (0.6, 0.8)]
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, milestones)
    best = -1
    for _ in range(settings.epochs):
        for rows in torch.randperm(len(x), generator=random).split(settings.batch_size or 256):
            error = (x[rows] @ weight.T + bias).softmax(dim=1) - one_hot(y[rows], len(bias))
            weight.grad, bias.grad = error.T @ x[rows] / len(rows), error.mean(dim=0)
            optimizer.step()
        scheduler.step()
        right = int(
            ((problem.features[judges] @ weight.T + bias).argmax(1) == labels[judges]).sum()
        )
        if right >= best:
            best, head = right, Head(weight.clone(), bias.clone(), problem.class_count)
    return problem.described(head, usable, labels)

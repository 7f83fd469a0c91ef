"""Which of the given labels are most likely wrong."""

import numpy as np

from dn2a._util.arrays import Integers
from dn2a.classify.examples import Examples
from dn2a.classify.proposals import QuickFit

_ODDS = 20


def suspects(examples: Examples) -> tuple[Integers, Integers]:
    """The training rows that the other labels speak against, worst first, and likelier classes."""
    return suspects_of(QuickFit(examples), _ODDS)


def suspects_of(fit: QuickFit, odds: float) -> tuple[Integers, Integers]:
    """Those where another class is `odds` times as likely, by calibrated probabilities.

    So where the features tell the classes apart poorly, few labels are doubted.
    """
    if not len(fit.rows):
        return fit.rows, fit.labels
    lead = fit.left_out.max(axis=1) - fit.left_out[np.arange(len(fit.rows)), fit.labels]
    has_mates = np.bincount(fit.labels)[fit.labels] > 1  # else nothing could speak for it
    doubted = np.flatnonzero((lead > fit.temperature * np.log(odds)) & has_mates)
    doubted = doubted[(-lead[doubted]).argsort(stable=True)]
    return fit.rows[doubted], fit.left_out[doubted].argmax(axis=1)

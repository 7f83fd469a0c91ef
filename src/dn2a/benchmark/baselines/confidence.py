"""Estimates of accuracy without labels that rest on confidence alone."""

import numpy as np
from scipy.special import entr

from dn2a._util.arrays import Floats


def average_confidence(probabilities: Floats) -> float:
    return float(probabilities.max(axis=1).mean())


def thresholded_confidence(probabilities: Floats, in_sources: Floats, accuracy: float) -> float:
    """ATC with negative entropy (Garg et al., ICLR 2022).

    The threshold lets as many of the sources' images pass as the model gets right.
    """
    here, there = (entr(own).sum(axis=1) for own in (probabilities, in_sources))
    return float((here <= np.quantile(there, accuracy)).mean())

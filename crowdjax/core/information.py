"""Entropy and mutual information, in bits, for NumPy's arrays and JAX's alike."""

import math

from crowdjax.core.arrays import Array


def negative_entropy(probabilities: Array) -> Array:
    """Σ p log₂ p over the last axis. It is 0 at certainty, and below 0 otherwise."""
    xp = probabilities.__array_namespace__()
    logs = xp.log(xp.where(probabilities > 0, probabilities, 1))
    return (probabilities * logs).sum(axis=-1) / math.log(2)


def mutual_information(prior: Array, channel: Array) -> Array:
    """I(truth; label) = H(label) - H(label | truth).

    Args:
        prior: P(truth), shape (..., n_truths).
        channel: P(label | truth), shape (..., n_truths, n_answers).

    Returns:
        Bits, shape (...).
    """
    answers = (prior[..., None] * channel).sum(axis=-2)
    return ((prior * negative_entropy(channel)).sum(axis=-1) - negative_entropy(answers)).clip(0)


def gaussian_information(variance_ratio: Array) -> Array:
    """The bits in a Normal label of a Normal truth, given the truth's variance over the noise's."""
    return variance_ratio.__array_namespace__().log1p(variance_ratio) / (2 * math.log(2))

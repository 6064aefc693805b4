"""Gaussian mixtures of the object's and the background's colour, texture and flow."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import sklearn
from sklearn.mixture import GaussianMixture

SAMPLES, COMPONENTS = 200, 3
FLOOR = 0.01  # added to each variance; features have a spread of about 1
MOST_EVIDENCE = 8.0  # nats: no cell is surer than this, however far it is from both mixtures


def _fit(features: np.ndarray, region: np.ndarray) -> GaussianMixture:
    cells = np.flatnonzero(region)
    samples = features[:, cells[np.linspace(0, len(cells) - 1, SAMPLES).astype(int)]].T.astype(np.float64)
    # Starting from slices of the sorted samples is repeatable, and near enough for two steps of EM.
    groups = samples[np.argsort(samples[:, samples.var(0).argmax()], kind="stable")][: SAMPLES - SAMPLES % COMPONENTS]
    groups = groups.reshape(COMPONENTS, -1, len(features))
    mixture = GaussianMixture(
        COMPONENTS,
        covariance_type="diag",
        tol=np.inf,
        reg_covar=FLOOR,
        weights_init=np.full(COMPONENTS, 1 / COMPONENTS),
        means_init=groups.mean(1),
        precisions_init=1 / (groups.var(1) + FLOOR),
    )
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        return mixture.fit(samples)


def _log_likelihood(mixture: GaussianMixture, features: np.ndarray, part: slice) -> np.ndarray:
    """Under the mixture's marginal on some of its features."""
    means, precisions, values = mixture.means_[:, part], mixture.precisions_[:, part], features[part]
    constant = np.log(mixture.weights_) + 0.5 * (np.log(precisions) - means**2 * precisions).sum(1)
    terms = (means * precisions) @ values - 0.5 * precisions @ values**2 + constant[:, None]
    top = terms.max(0)
    return np.asarray(top + np.log(np.exp(terms - top).sum(0)))


def evidence(
    cues: Sequence[tuple[float, np.ndarray]], inside: np.ndarray, outside: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """U(background) - U(object) at the `asked` cells, from (weight, features) cues and a region of each kind.

    One mixture is fitted to all cues of a region, since a fit costs the same for one feature as for ten. Its
    covariances are diagonal, so its marginal on each cue is that cue's mixture.
    """
    total = np.zeros(asked.shape, np.float32)
    if not (cues and inside.any() and outside.any()):
        return total
    features = np.concatenate([values for _, values in cues]).reshape(-1, asked.size)
    own, other = _fit(features, inside), _fit(features, outside)
    wanted, start = features[:, asked.ravel()], 0
    for weight, values in cues:
        part, start = slice(start, start + len(values)), start + len(values)
        ratio = _log_likelihood(own, wanted, part) - _log_likelihood(other, wanted, part)
        total[asked] += weight * ratio.clip(-MOST_EVIDENCE, MOST_EVIDENCE)
    return total / sum(weight for weight, _ in cues)

"""Gaussian mixtures of the object's and the background's colour, texture and flow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

SAMPLES, COMPONENTS = 300, 3
FLOOR = 0.01  # added to each variance; features have a spread of about 1
MOST_EVIDENCE = 8.0  # nats: no cell is surer than this, however far it is from both mixtures


class Mixture(NamedTuple):
    """With diagonal covariances, so that its marginal on some features is found by leaving out the others."""

    weights: np.ndarray
    means: np.ndarray
    precisions: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, region: np.ndarray, em: bool) -> Mixture:
        """A component for each slice of the samples along their most varied feature; then EM, if asked for."""
        cells = np.flatnonzero(region)
        samples = features[:, cells[np.arange(SAMPLES) * len(cells) // SAMPLES]].T.astype(np.float64)
        ordered = samples[np.argsort(samples[:, samples.var(0).argmax()], kind="stable")]
        slices = ordered.reshape(COMPONENTS, -1, len(features))
        start = cls(np.full(COMPONENTS, 1 / COMPONENTS), slices.mean(1), 1 / (slices.var(1) + FLOOR))
        if not em:
            return start
        from sklearn.mixture import GaussianMixture  # here, since it takes a second to import

        given = {f"{name}_init": value for name, value in start._asdict().items()}
        fitted = GaussianMixture(COMPONENTS, covariance_type="diag", tol=0.2, reg_covar=FLOOR, **given).fit(samples)
        return cls(fitted.weights_, fitted.means_, fitted.precisions_)

    def log_likelihood(self, features: np.ndarray, part: slice) -> np.ndarray:
        means, precisions, values = self.means[:, part], self.precisions[:, part], features[part]
        constant = np.log(self.weights) + 0.5 * (np.log(precisions) - means**2 * precisions).sum(1)
        terms = (means * precisions) @ values - 0.5 * precisions @ values**2 + constant[:, None]
        top = terms.max(0)
        return np.asarray(top + np.log(np.exp(terms - top).sum(0)))


def evidence(
    cues: Sequence[tuple[float, np.ndarray]], inside: np.ndarray, outside: np.ndarray, asked: np.ndarray, em: bool
) -> np.ndarray:
    """U(background) - U(object) at the `asked` cells, from (weight, features) cues and a region of each kind.

    One mixture is fitted to all cues of a region, since a fit costs the same for one feature as for ten.
    """
    total = np.zeros(asked.shape, np.float32)
    if not (cues and inside.any() and outside.any()):
        return total
    features = np.concatenate([values for _, values in cues]).reshape(-1, asked.size)
    own, other = Mixture.of(features, inside, em), Mixture.of(features, outside, em)
    wanted, start = features[:, asked.ravel()], 0
    for weight, values in cues:
        part, start = slice(start, start + len(values)), start + len(values)
        ratio = own.log_likelihood(wanted, part) - other.log_likelihood(wanted, part)
        total[asked] += weight * ratio.clip(-MOST_EVIDENCE, MOST_EVIDENCE)
    return np.asarray(total / sum(weight for weight, _ in cues))

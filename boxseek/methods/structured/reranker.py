"""A χ² SVM that scores boxes by their histograms (section 5.3).

A box's sum says where an object is, but not whether there is one. The kernel is
exp(−Σ share × χ² / mean χ²) over the views. Where the paper classifies, this SVM regresses the
box's IoU, which ranks better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from boxseek.methods.structured.chi_squared import Histograms, chi_squared

Mix = Mapping[str, float]  # each view's share of the kernel

HIT_IOU = 0.5
FOLDS = 3


@dataclass(frozen=True)
class Reranker:
    support: dict[str, Histograms]  # by view, [bins, S]: the order in which χ² reads them
    gamma: dict[str, float]  # by view
    coefficients: NDArray[np.float64]  # [S], in log-odds of a hit
    intercept: float

    def confidence(self, described: Mapping[str, Histograms]) -> NDArray[np.float64]:
        """The chance that each box overlaps an object by more than half."""
        distances = {
            view: chi_squared(described[view], bins.T) for view, bins in self.support.items()
        }
        log_odds = _kernel(distances, self.gamma) @ self.coefficients + self.intercept
        return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "coefficients": self.coefficients,
            "intercept": np.array(self.intercept),
            **{f"support.{view}": bins for view, bins in self.support.items()},
            **{f"gamma.{view}": np.array(gamma) for view, gamma in self.gamma.items()},
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        views = sorted(name.partition(".")[2] for name in arrays if name.startswith("support."))
        return cls(
            {view: arrays[f"support.{view}"] for view in views},
            {view: arrays[f"gamma.{view}"].item() for view in views},
            arrays["coefficients"],
            arrays["intercept"].item(),
        )


def fit_reranker(
    described: Mapping[str, Histograms],
    overlap: NDArray[np.floating],
    image: NDArray[np.integer],
    stands_for: NDArray[np.floating],
    mixes: Sequence[Mix],
) -> Reranker:
    """Fit to N boxes, with the mix and the calibration found by cross-validation over images.

    overlap: [N], IoU with the nearest object. image: [N], where each box is from.
    stands_for: [N], how many boxes like it there were before sampling.
    """
    distances = {view: chi_squared(bins, bins) for view, bins in sorted(described.items())}
    spread = {view: max(float(distance.mean()), 1e-3) for view, distance in distances.items()}
    gammas = [{view: mix[view] / spread[view] for view in distances} for mix in mixes]
    fold = np.unique(image, return_inverse=True)[1] % FOLDS
    held_out = [_cross_predict(_kernel(distances, gamma), overlap, fold) for gamma in gammas]
    best = int(np.argmin([np.square(predicted - overlap).mean() for predicted in held_out]))
    slope, offset = _calibrate(held_out[best], overlap > HIT_IOU, stands_for)
    rows, coefficients, intercept = _regress(_kernel(distances, gammas[best]), overlap)
    support = {view: np.ascontiguousarray(described[view][rows].T) for view in distances}
    return Reranker(support, gammas[best], slope * coefficients, slope * intercept + offset)


def _kernel(
    distances: Mapping[str, NDArray[np.float32]], gamma: Mapping[str, float]
) -> NDArray[np.float32]:
    return np.asarray(np.exp(sum(-gamma[view] * distances[view] for view in gamma)))


def _regress(
    kernel: NDArray[np.float32], overlap: NDArray[np.floating]
) -> tuple[NDArray[np.intp], NDArray[np.float64], float]:
    """The support vectors' rows, their coefficients and the intercept."""
    from sklearn.svm import SVR  # slow to import, and not needed to predict

    machine = SVR(kernel="precomputed", C=0.5, epsilon=0.1).fit(kernel, overlap)
    return machine.support_, machine.dual_coef_[0], float(machine.intercept_[0])


def _cross_predict(
    kernel: NDArray[np.float32], overlap: NDArray[np.floating], fold: NDArray[np.intp]
) -> NDArray[np.float64]:
    predicted = np.zeros(len(overlap))
    for held in (fold == number for number in np.unique(fold)):
        kept = np.flatnonzero(~held | held.all())  # a lone image can only be tested on itself
        rows, coefficients, intercept = _regress(kernel[np.ix_(kept, kept)], overlap[kept])
        predicted[held] = kernel[np.ix_(held, kept[rows])] @ coefficients + intercept
    return predicted


def _calibrate(
    predicted: NDArray[np.float64], hit: NDArray[np.bool_], stands_for: NDArray[np.floating]
) -> tuple[float, float]:
    """Platt scaling: the slope and offset that turn a predicted IoU into log-odds."""
    from sklearn.linear_model import LogisticRegression

    # A miss at 0 and a hit at 1 keep the fit defined when every box is a hit, or none is.
    fitted = LogisticRegression(C=100).fit(
        np.r_[predicted, 0, 1][:, None], np.r_[hit, False, True], np.r_[stands_for, 1, 1]
    )
    # The slope stays positive, so that calibration can't reverse the ranking.
    return max(float(fitted.coef_[0, 0]), 0.1), float(fitted.intercept_[0])

"""The χ² distance between histograms."""

import numpy as np
from numpy.typing import NDArray

from boxseek.methods.structured.jit import vectorised

Histograms = NDArray[np.float32]  # [N, bins], non-negative


def chi_squared(a: Histograms, b: Histograms) -> NDArray[np.float32]:
    """Σ (a − b)² / (a + b) for all pairs: [N, bins], [M, bins] -> [N, M].

    scikit-learn's `additive_chi2_kernel` negated, with SIMD, and skipping the empty bins of `a`.
    """
    distance: NDArray[np.float32] = a.sum(axis=1)[:, None] + b.sum(axis=1)
    _subtract_harmonic_terms(np.ascontiguousarray(a), np.ascontiguousarray(b.T), distance)
    return distance.clip(min=0, out=distance)


@vectorised
def _subtract_harmonic_terms(a: Histograms, bins: Histograms, out: NDArray[np.float32]) -> None:
    """(a − b)² / (a + b) = a + b − 4ab / (a + b), and the last term is zero wherever a is."""
    for row in range(len(a)):
        for index in range(len(bins)):
            value = a[row, index]
            if value > 0:
                for other in range(bins.shape[1]):
                    count = bins[index, other]
                    out[row, other] -= np.float32(4) * value * count / (value + count)

"""Structural similarity (Wang et al., 2004), which is no part of S."""

import numpy as np
from scipy.ndimage import uniform_filter

from blindfit.runtime.arrays import Floats

_WINDOW = 7


def mean_ssim(true: Floats, predicted: Floats) -> float:
    """The mean SSIM of maps [frame, z, r], each against its true map's range.

    The window is 7 × 7 and uniform, as in scikit-image. A non-finite pixel counts as the true map's
    mean. True maps that are empty or flat are left out, and the result is NaN if all are.
    """
    scores = []
    for x, y in zip(true, predicted, strict=True):
        known = np.isfinite(x)
        if known.any() and (span := float(np.ptp(x[known]))) > 0:
            fill = x[known].mean(dtype=float)
            both = np.where([known, known & np.isfinite(y)], [x, y], fill) / span
            scores.append(_ssim(*np.clip(both, -1e50, 1e50)))
    return float(np.mean(scores)) if scores else np.nan


def _ssim(x: Floats, y: Floats) -> float:
    edge = _WINDOW // 2
    local = uniform_filter(np.array([x, y, x * x + y * y, x * y]), (1, _WINDOW, _WINDOW))
    mean_x, mean_y, squares, product = local[:, edge:-edge, edge:-edge]
    unbiased = _WINDOW**2 / (_WINDOW**2 - 1)
    levels = mean_x**2 + mean_y**2
    covariance = unbiased * (product - mean_x * mean_y)
    luminance = (2 * mean_x * mean_y + 0.01**2) / (levels + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (unbiased * np.abs(squares - levels) + 0.03**2)
    return float(np.mean(np.clip(luminance * structure, -1, 1)))

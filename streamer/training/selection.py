"""Feature selection by normalised mutual information."""

import numpy as np

from streamer.engine.kind import Array

MAX_SELECTED_INPUTS = 2
SIGNIFICANCE_FACTOR = 2  # independent series seldom score above this divided by sqrt(slot_count)
MIN_SAMPLE_COUNT = 100
MIN_BIN_COUNT, MAX_BIN_COUNT = 5, 20


def compute_mutual_information(x: Array, y: Array) -> float:
    """Return 2 I(X; Y) / (H(X) + H(Y)) from histograms: 0 for independent series, 1 for equivalent ones."""
    is_valid = np.isfinite(x) & np.isfinite(y)
    sample_count = is_valid.sum()
    if sample_count < MIN_SAMPLE_COUNT:
        return 0.0
    bin_count = int(np.clip(sample_count ** (1 / 3), MIN_BIN_COUNT, MAX_BIN_COUNT))
    joint = np.histogram2d(x[is_valid].astype(float), y[is_valid].astype(float), bin_count)[0] / sample_count
    marginal_entropy = _compute_entropy(joint.sum(0)) + _compute_entropy(joint.sum(1))
    if marginal_entropy <= 0:
        return 0.0
    return max(0.0, 2 * (marginal_entropy - _compute_entropy(joint)) / marginal_entropy)


def _compute_entropy(probabilities: Array) -> float:
    positive = probabilities[probabilities > 0]
    return float(-(positive * np.log(positive)).sum())


def select_inputs(information: dict[str, float], slot_count: int) -> list[str]:
    """Return the names with the highest significant scores in `information`, best first."""
    threshold = SIGNIFICANCE_FACTOR / np.sqrt(max(slot_count, 1))
    ranked = sorted(information, key=information.__getitem__, reverse=True)
    return [name for name in ranked[:MAX_SELECTED_INPUTS] if information[name] >= threshold]

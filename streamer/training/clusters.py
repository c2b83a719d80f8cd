"""K-means over windows, with K chosen by the Calinski-Harabasz score."""

import math
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from streamer.engine.kind import Array
from streamer.engine.regimes import find_nearest_centres

CLUSTER_COUNTS = range(2, 9)
ITERATION_COUNT = 20
MAX_WINDOWS = 4000


def compute_calinski_harabasz(windows: Array, labels: Array) -> float:
    """Return the ratio of between-cluster to within-cluster variance."""
    clusters = [windows[labels == label] for label in np.unique(labels)]
    between = sum(len(cluster) * ((cluster.mean(0) - windows.mean(0)) ** 2).sum() for cluster in clusters)
    within = sum(((cluster - cluster.mean(0)) ** 2).sum() for cluster in clusters)
    if len(clusters) < 2 or not within:
        return 0.0
    return float(between / (len(clusters) - 1) * (len(windows) - len(clusters)) / within)


def choose_clusters(windows: Array, seed: int, live_centres: Array | None = None) -> tuple[Array, dict[int, float]]:
    """Return the centres, [K, W], of the best K, and the score of each K.

    `live_centres` initialize the fit whose K equals their number.
    """
    windows = windows[:: math.ceil(len(windows) / MAX_WINDOWS)].astype(np.float64)
    distinct_count = len(np.unique(windows, axis=0))
    centres_by_count, scores = {1: windows.mean(0, keepdims=True)}, {}
    for count in CLUSTER_COUNTS:
        if count >= distinct_count:
            break
        with warnings.catch_warnings(action="ignore"):  # about empty clusters, which are dropped below
            if live_centres is not None and len(live_centres) == count:
                centres, _ = kmeans2(windows, live_centres, ITERATION_COUNT, minit="matrix")
            else:
                centres, _ = kmeans2(windows, count, ITERATION_COUNT, minit="++", rng=seed)
        labels = find_nearest_centres(windows, centres)
        centres_by_count[count] = centres[np.unique(labels)]
        scores[count] = compute_calinski_harabasz(windows, labels)
    best_count = max(scores, key=scores.__getitem__, default=1)
    return centres_by_count[best_count].astype(np.float32), scores

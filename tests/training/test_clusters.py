import numpy as np

from streamer.training.clusters import choose_clusters, compute_calinski_harabasz


def test_calinski_harabasz_finds_the_true_number_of_clusters():
    assert compute_calinski_harabasz(np.array([[0.0], [2], [10], [12]]), np.array([0, 0, 1, 1])) == 50
    random = np.random.default_rng(0)
    windows = random.normal(size=(5, 30))[random.integers(5, size=1000)] + 0.3 * random.normal(size=(1000, 30))
    centres, scores = choose_clusters(windows, seed=0)
    assert (len(centres), list(scores)) == (5, list(range(2, 9)))

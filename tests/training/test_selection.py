import numpy as np
import pytest

from streamer.training.selection import compute_mutual_information, select_inputs


def test_mutual_information_ranges_from_0_to_1():
    signal, noise = np.random.default_rng(0).random((2, 5000))
    assert compute_mutual_information(signal, 3 * signal + 1) == pytest.approx(1)
    assert compute_mutual_information(signal, noise) < 0.02
    assert compute_mutual_information(signal, signal * np.nan) == 0


@pytest.mark.parametrize("slot_count", [100, 300, 1600, 20_000])
def test_noise_is_never_selected(slot_count):
    signal, noise = np.random.default_rng(0).normal(size=(2, slot_count))
    scores = {
        "noise": compute_mutual_information(signal, noise),
        "cause": compute_mutual_information(signal, signal + noise / 3),
    }
    assert select_inputs(scores, slot_count) == ["cause"]

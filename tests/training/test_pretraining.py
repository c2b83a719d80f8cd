import argparse

import pytest

from streamer.cli import pretrain
from streamer.config.groups import ModelSettings


@pytest.mark.parametrize("name", ["wind", "power", "tide"])
def test_pretraining_is_seeded_and_writes_loadable_weights(name, tmp_path):
    def pretrain_weights():
        pretrain.run(argparse.Namespace(kind=[name], out=tmp_path, seed=1, steps=2))
        return (tmp_path / f"{name}.safetensors").read_bytes()

    weights = pretrain_weights()
    assert pretrain_weights() == weights
    assert ModelSettings(kind=name, step="10min").load_model(weights, 1).is_finite

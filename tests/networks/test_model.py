import numpy as np
import pytest
import safetensors.numpy
import torch

from streamer.kinds.registry import get_kind_spec
from streamer.networks.architecture import FeatureLayout, Inputs
from streamer.networks.model import Model
from streamer.networks.torch_backend import TorchModule

for_each_kind = pytest.mark.parametrize("name", ["wind", "power", "tide"])


def load_shipped(name):
    spec = get_kind_spec(name)
    kind = spec.kind_type(600)
    return spec.network, kind, spec.network.load_model(kind)


def make_inputs(layout, batch_size, horizon, window_length=24):
    random = np.random.default_rng(0)
    shapes = [
        (batch_size, window_length, layout.window_channels),
        (batch_size, layout.context_size),
        (batch_size, layout.target_count, layout.basis_count, horizon),
    ]
    return Inputs(*(random.standard_normal(shape, np.float32) / 2 for shape in shapes))


@for_each_kind
@pytest.mark.parametrize(("batch_size", "horizon", "window_length"), [(1, 1, 30), (2, 24, 24), (37, 96, 7)])
def test_numpy_and_torch_backends_agree(name, batch_size, horizon, window_length):
    network, kind, model = load_shipped(name)
    layout, (member,) = FeatureLayout.from_kind(kind), model.members
    module = TorchModule(network.architecture_type, layout).eval()
    module.load_weights(member.weights)
    inputs = make_inputs(layout, batch_size, horizon, window_length)
    expected = module(Inputs(*map(torch.from_numpy, inputs)), horizon).detach().numpy()
    np.testing.assert_allclose(member.network(inputs, horizon), expected, rtol=1e-4, atol=1e-4, strict=True)


@for_each_kind
def test_inputs_that_stored_weights_lack_have_no_effect(name):
    network, kind, model = load_shipped(name)
    layout, (member,) = FeatureLayout.from_kind(kind), model.members
    wider = FeatureLayout(
        layout.window_channels + 2, layout.context_size + 3, layout.target_count, layout.basis_count + 2
    )
    inputs = make_inputs(wider, 5, 10)
    original_inputs = Inputs(inputs.window[..., :-2], inputs.context[:, :-3], inputs.basis_forecasts[:, :, :-2])
    padded = network.create_member(wider, member.weights)
    np.testing.assert_allclose(padded.network(inputs, 10), member.network(original_inputs, 10), rtol=1e-4, atol=1e-4)
    TorchModule(network.architecture_type, wider).load_weights(padded.weights)  # raises if a shape differs


@for_each_kind
def test_serialization_reproduces_the_shipped_float16_file(name):
    network, _, model = load_shipped(name)
    assert model.serialize(np.float16) == network.shipped_weights_path.read_bytes()


def test_each_window_is_served_by_the_member_of_its_nearest_centre():
    network, kind, shipped = load_shipped("wind")
    layout, (member,) = FeatureLayout.from_kind(kind), shipped.members
    members = [
        network.create_member(layout, member.weights | {"head.last.bias": member.weights["head.last.bias"] + index / 9})
        for index in range(12)
    ]
    centres = np.repeat(np.arange(12, dtype=np.float32)[:, None], 30, axis=1)
    model = network.load_model(kind, Model(members, centres).serialize(), 3)
    inputs, member_indices = make_inputs(layout, 4, 10), [10, 2, 10, 0]
    expected = [members[index].network(inputs, 10)[row] for row, index in enumerate(member_indices)]
    np.testing.assert_allclose(model.predict(inputs, centres[member_indices], 10), expected, rtol=1e-4, atol=1e-4)
    assert model.version == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"0.head.first.bias": None}, "head.first.bias is missing"),
        ({"0.head.first.weight": np.zeros((128, 999), np.float32)}, r"head.first.weight has shape \(128, 999\)"),
        ({"0.extra": np.zeros(1, np.float32)}, "unexpected weights: extra"),
        ({"1.extra": np.zeros(1, np.float32)}, "2 members but 0 centres"),
        ({"centres": None}, "must hold 'centres'"),
    ],
)
def test_weights_that_do_not_fit_are_rejected(changes, message):
    network, kind, model = load_shipped("wind")
    tensors = safetensors.numpy.load(model.serialize()) | changes
    weights = safetensors.numpy.save({key: values for key, values in tensors.items() if values is not None})
    with pytest.raises(ValueError, match=message):
        network.load_model(kind, weights, 1)


def test_truncated_weights_are_rejected():
    network, kind, model = load_shipped("wind")
    with pytest.raises(ValueError, match="not in safetensors format"):
        network.load_model(kind, model.serialize()[:-1], 1)

"""One version of a group's network, as it is served and stored."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike
from safetensors import SafetensorError

from streamer.engine.kind import Array, Features, Kind
from streamer.engine.regimes import find_nearest_centres
from streamer.networks.architecture import Architecture, FeatureLayout, Inputs
from streamer.networks.backend import Backend, Weights
from streamer.networks.numpy_backend import NumpyBackend

CENTRES_KEY = "centres"  # every other stored key is "<member index>.<weight name>"


@dataclass(frozen=True)
class Member:
    """One network that is ready to serve, and its weights."""

    network: Architecture
    weights: Weights


class Model:
    """One network, or one for each cluster of windows. It runs on NumPy."""

    def __init__(self, members: Sequence[Member], centres: Array | None = None, version: int = 0) -> None:
        self.members = members
        self.centres = np.zeros((0, 0), np.float32) if centres is None else centres
        self.version = version

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for member in self.members for values in member.weights.values())

    def serialize(self, dtype: DTypeLike = np.float32) -> bytes:
        """Return the weights and centres in safetensors format."""
        tensors = {CENTRES_KEY: self.centres}
        for index, member in enumerate(self.members):
            tensors |= {f"{index}.{name}": values for name, values in member.weights.items()}
        return safetensors.numpy.save({name: values.astype(dtype, order="C") for name, values in tensors.items()})

    def find_member_indices(self, cluster_windows: Array) -> Array:
        """Return the index of the member that serves each of `cluster_windows`, [N, W]."""
        if len(self.members) == 1:
            return np.zeros(len(cluster_windows), np.intp)
        return find_nearest_centres(cluster_windows, self.centres)

    def __call__(self, features: Features, horizon: int) -> Array:
        inputs = Inputs(features.window, features.context, features.basis_forecasts)
        return self.predict(inputs, features.cluster_window, horizon)

    @np.errstate(all="ignore")  # callers check that the output is finite
    def predict(self, inputs: Inputs, cluster_windows: Array, horizon: int) -> Array:
        """Return offsets of shape [N, targets, 4, horizon]: value, p10, p50, p90."""
        member_indices = self.find_member_indices(cluster_windows)
        used_indices = set(member_indices.tolist())
        if len(used_indices) == 1:
            return np.asarray(self.members[used_indices.pop()].network(inputs, horizon))
        offsets = np.empty((*inputs.basis_forecasts.shape[:2], 4, horizon), np.float32)
        for index in used_indices:
            rows = np.flatnonzero(member_indices == index)
            offsets[rows] = self.members[index].network(Inputs(*(part[rows] for part in inputs)), horizon)
        return offsets


@dataclass(frozen=True)
class NetworkSpec:
    """A kind's architecture, and the file of its shipped weights."""

    architecture_type: Callable[[Backend, FeatureLayout], Architecture]
    shipped_weights_path: Path

    def create_member(self, layout: FeatureLayout, weights: Weights) -> Member:
        """Raise ValueError if `weights` do not fit the architecture."""
        loaded: Weights = {}
        with np.errstate(all="ignore"):  # the weights of a diverged run are not finite
            network = self.architecture_type(NumpyBackend(weights, loaded), layout)
        if unused_names := weights.keys() - loaded.keys():
            raise ValueError(f"unexpected weights: {', '.join(sorted(unused_names))}")
        return Member(network, loaded)

    def load_model(self, kind: Kind, weights: bytes | None = None, version: int = 0) -> Model:
        """Load serialized `weights`, or the shipped ones if None. Raise ValueError if they are invalid."""
        if weights is None:
            weights, version = self.shipped_weights_path.read_bytes(), 0
        member_weights, centres = _deserialize(weights)
        layout = FeatureLayout.from_kind(kind)
        return Model([self.create_member(layout, member) for member in member_weights], centres, version)


def _deserialize(serialized: bytes) -> tuple[list[Weights], Array]:
    """Return each member's weights and the cluster centres, as float32."""
    try:
        tensors = {name: values.astype(np.float32) for name, values in safetensors.numpy.load(serialized).items()}
    except SafetensorError as error:
        raise ValueError(f"weights are not in safetensors format: {error}") from error
    centres = tensors.pop(CENTRES_KEY, None)
    if centres is None or not tensors:
        raise ValueError(f"weights must hold {CENTRES_KEY!r} and at least one member")
    members: defaultdict[str, Weights] = defaultdict(dict)
    for key, values in tensors.items():
        member_index, _, name = key.partition(".")
        members[member_index][name] = values
    if len(members) > 1 and len(centres) != len(members):
        raise ValueError(f"weights hold {len(members)} members but {len(centres)} centres")
    return [members[str(index)] for index in range(len(members))], centres

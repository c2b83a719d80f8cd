"""Adam over one flat vector. `torch.optim` takes over a second to import, and has an overhead for each parameter."""

from collections.abc import Iterable

import torch
from torch import Tensor

MEAN_DECAY, SQUARE_DECAY = 0.9, 0.99
EPSILON = 1e-8
MAX_GRADIENT_NORM = 1.0


def flatten_tensors(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors])


class Adam:
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        """Make each of `parameters` a view of `values`."""
        self._parameters = list(parameters)
        self.values = flatten_tensors(self._parameters)
        torch.nn.utils.vector_to_parameters(self.values, self._parameters)
        self._mean, self._mean_square = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self._step_count = 0

    def take_step(self, loss: Tensor, learning_rate: float) -> None:
        """Descend the gradient of `loss`, with its norm clipped to `MAX_GRADIENT_NORM`."""
        gradient = flatten_tensors(torch.autograd.grad(loss, self._parameters, materialize_grads=True))
        gradient *= MAX_GRADIENT_NORM / max(float(gradient.norm()), MAX_GRADIENT_NORM)
        self._step_count += 1
        self._mean.lerp_(gradient, 1 - MEAN_DECAY)
        self._mean_square.lerp_(gradient.square_(), 1 - SQUARE_DECAY)
        deviation = (self._mean_square / (1 - SQUARE_DECAY**self._step_count)).sqrt_().add_(EPSILON)
        self.values.addcdiv_(self._mean, deviation, value=-learning_rate / (1 - MEAN_DECAY**self._step_count))

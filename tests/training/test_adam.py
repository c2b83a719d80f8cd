"""The flat optimizer against torch's."""

import copy

import torch

from streamer.training.adam import MAX_GRADIENT_NORM, MEAN_DECAY, SQUARE_DECAY, Adam


def test_steps_equal_those_of_torch_with_gradient_clipping():
    torch.manual_seed(0)
    module, inputs = torch.nn.Linear(5, 3), 3 * torch.randn(16, 5)
    expected_module = copy.deepcopy(module)
    optimizer = Adam(module.parameters())
    torch_optimizer = torch.optim.Adam(expected_module.parameters(), 0.05, betas=(MEAN_DECAY, SQUARE_DECAY))
    for _ in range(30):
        optimizer.take_step(module(inputs).square().mean(), 0.05)
        torch_optimizer.zero_grad()
        expected_module(inputs).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(expected_module.parameters(), MAX_GRADIENT_NORM)
        torch_optimizer.step()
    torch.testing.assert_close(module.state_dict(), expected_module.state_dict())

import torch


def with_gradients(operation, inputs, reverse, device, dtype):
    """Its output, then each input's gradient under the same random weighting."""
    leaves = [x.to(device, dtype, copy=True).requires_grad_() for x in inputs]
    output = operation(*leaves, reverse)
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return output.detach(), *torch.autograd.grad(output, leaves, weights.to(output))

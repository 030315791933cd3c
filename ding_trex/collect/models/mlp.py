"""Several multilayer perceptrons of one shape, evaluated with batched matrix multiplications."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class StackedMLP(nn.Module):
    """Apply independent networks to the same input. The names and shapes of its parameters are a stored format.

    Args:
        layer_sizes: The sizes of the input, each hidden layer and the output.
        network_count: The number of networks.
        activation: The function that follows each hidden layer. It may work in place.
    """

    def __init__(
        self, layer_sizes: Sequence[int], network_count: int, activation: Callable[[Tensor], Tensor] = torch.relu_
    ) -> None:
        super().__init__()
        self._network_count = network_count
        self._activation = activation
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        for input_size, output_size in pairwise(layer_sizes):
            bound = input_size**-0.5  # as in nn.Linear
            self.weights.append(torch.empty(network_count, output_size, input_size).uniform_(-bound, bound))
            self.biases.append(torch.empty(network_count, output_size, 1).uniform_(-bound, bound))

    @torch.no_grad()
    def initialise_orthogonal(self, gain: float) -> None:
        """Reinitialise the hidden layers with orthogonal weights and zero biases.

        Args:
            gain: The factor that scales the orthogonal matrices.
        """
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            for matrix in weight:
                nn.init.orthogonal_(matrix, gain)
            bias.zero_()

    def forward(self, x: Tensor) -> Tensor:
        """Map inputs of shape (n, input size) to outputs of shape (network_count, output size, n)."""
        x = x.transpose(0, 1).expand(self._network_count, -1, -1)
        for depth, (weight, bias) in enumerate(zip(self.weights.parameters(), self.biases.parameters(), strict=True)):
            x = torch.baddbmm(bias, weight, self._activation(x) if depth else x)
        return x

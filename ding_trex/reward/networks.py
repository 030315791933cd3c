"""The network component. All members of an ensemble run in one batched matrix product."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, leaky_relu_

from ding_trex.callable_import import UserFunction, format_exception_location
from ding_trex.errors import TrexError
from ding_trex.reward.encoder import Encoder
from ding_trex.reward.options import FitOptions

_CONVOLUTIONS = ((7, 3), (5, 2), (3, 1), (3, 1))  # kernel size and stride, as in the T-REX paper's Atari network
_FILTER_COUNT = 16
_NEGATIVE_SLOPE = 0.01
_OUTPUT_CLIP = 10  # standard deviations
_STATE_PREFIX = "module."

OutputTransform = Literal["raw", "clipped", "sigmoid"]
NetworkFactory = Callable[[Sequence[int], FitOptions, torch.Generator], nn.Module]
"""Builds a module that maps (batch, *shape) to (members, batch). `build_network` is the default."""


def _sample_parameter(shape: Sequence[int], fan_in: int, generator: torch.Generator) -> nn.Parameter:
    return nn.Parameter((2 * torch.rand(*shape, generator=generator) - 1) / math.sqrt(fan_in))


class EnsembleMLP(nn.Module):
    """An ensemble of multilayer perceptrons with ReLU activations and one output each.

    Args:
        input_size: The number of inputs.
        hidden_sizes: The width of each hidden layer.
        member_count: The size of the ensemble.
        generator: The source of the initial weights.
    """

    def __init__(
        self, input_size: int, hidden_sizes: Sequence[int], member_count: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        layers = list(pairwise((input_size, *hidden_sizes, 1)))
        for fan_in, fan_out in layers:
            self.weights.append(_sample_parameter((member_count, fan_out, fan_in), fan_in, generator))
        for fan_in, fan_out in layers:
            self.biases.append(_sample_parameter((member_count, fan_out, 1), fan_in, generator))

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, inputs) or (members, batch, inputs) to (members, batch)."""
        weights, biases = list(self.weights.parameters()), self.biases.parameters()
        x = x.mT.expand(len(weights[0]), -1, -1)
        for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            x = torch.baddbmm(bias, weight, x.relu_() if layer else x)
        return x.flatten(0, 1)


class EnsembleCNN(nn.Module):
    """An ensemble of convolutional networks. Layers whose kernel is too large for their input are omitted.

    Args:
        shape: (channels, height, width).
        hidden_sizes: The width of each hidden layer after the convolutions.
        member_count: The size of the ensemble.
        generator: The source of the initial weights.
    """

    def __init__(
        self, shape: Sequence[int], hidden_sizes: Sequence[int], member_count: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        channels, *sides = shape
        self._member_count = member_count
        self._strides: list[int] = []
        self.kernels, self.biases = nn.ParameterList(), nn.ParameterList()
        filter_count = member_count * _FILTER_COUNT
        for size, stride in _CONVOLUTIONS:
            if min(sides) >= 3 * size or (size == 3 and min(sides) >= size):
                fan_in = channels * size**2
                self.kernels.append(_sample_parameter((filter_count, channels, size, size), fan_in, generator))
                self.biases.append(_sample_parameter((filter_count,), fan_in, generator))
                self._strides.append(stride)
                channels, sides = _FILTER_COUNT, [(side - size) // stride + 1 for side in sides]
        self.head = EnsembleMLP(channels * math.prod(sides), hidden_sizes, member_count, generator)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, channels, height, width) to (members, batch)."""
        x = x.contiguous(memory_format=torch.channels_last)
        for layer, (kernel, bias, stride) in enumerate(zip(self.kernels, self.biases, self._strides, strict=True)):
            x = leaky_relu_(conv2d(x, kernel, bias, stride, groups=self._member_count if layer else 1), _NEGATIVE_SLOPE)
        return self.head(x.reshape(len(x), self._member_count, -1).transpose(0, 1))


class UserEnsemble(nn.Module):
    """An ensemble of the user's modules, in evaluation mode.

    Args:
        function: Builds one member from the shape of an encoded observation.
        shape: That shape.
        member_count: The size of the ensemble.
        generator: Seeds the initial weights. The global random state is unchanged.

    Raises:
        TrexError: The function fails, or does not return a module with parameters.
    """

    def __init__(
        self, function: UserFunction, shape: Sequence[int], member_count: int, generator: torch.Generator
    ) -> None:
        super().__init__()
        self._name = function.name
        with seed_global_generators(generator.initial_seed(), torch.device("cpu")):
            members = [function(tuple(shape)) for _ in range(member_count)]
        if not isinstance(members[0], nn.Module) or not list(members[0].parameters()):
            raise TrexError(f"`network`: {self._name} must return a torch.nn.Module that has parameters.")
        self.members = nn.ModuleList(members)
        self.eval()

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, *shape) to (members, batch)."""
        try:
            outputs = torch.stack([member(x) for member in self.members])
        except Exception as error:
            raise TrexError(
                f"`network`: the module from {self._name} raised {format_exception_location(error)} on a float32 "
                f"batch of shape {tuple(x.shape)}."
            ) from error
        if outputs.shape[1:] not in ((len(x),), (len(x), 1)):
            raise TrexError(
                f"`network`: the module from {self._name} returned shape {tuple(outputs.shape[1:])} for a batch of "
                f"{len(x)}. Return one reward per observation."
            )
        return outputs.flatten(1)


@contextmanager
def seed_global_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators for the duration of a block. A user's module samples from them.

    Args:
        seed: A non-negative integer.
        device: The device whose generator is seeded in addition to the CPU's.
    """
    devices = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices):
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed(seed)
        yield


def build_network(shape: Sequence[int], options: FitOptions, generator: torch.Generator) -> nn.Module:
    """Build an ensemble of the user's modules, or else of perceptrons or, for images, convolutional networks.

    Args:
        shape: The shape of one encoded observation.
        options: Gives `network`, `hidden_sizes` and `ensemble_size`.
        generator: The source of the initial weights.

    Returns:
        A module that maps (batch, *shape) to (members, batch).
    """
    if options.network:
        return UserEnsemble(UserFunction(options.network), shape, options.ensemble_size, generator)
    if len(shape) == 1:
        return EnsembleMLP(shape[0], options.hidden_sizes, options.ensemble_size, generator)
    return EnsembleCNN(shape, options.hidden_sizes, options.ensemble_size, generator)


class RewardNetwork(nn.Module):
    """Computes `weight * transform((network(x) - centre) / spread)`. The buffers' names are stored.

    Args:
        network: A module from a `NetworkFactory`.
        member_count: The size of its ensemble.
        output_transform: The function that is applied to the standardised output.
    """

    centre: Tensor
    spread: Tensor
    weight: Tensor

    def __init__(self, network: nn.Module, member_count: int, output_transform: OutputTransform) -> None:
        super().__init__()
        self.network = network
        self.output_transform = output_transform
        self.register_buffer("centre", torch.zeros(member_count, 1))
        self.register_buffer("spread", torch.ones(member_count, 1))
        self.register_buffer("weight", torch.tensor(1.0))

    def forward(self, encoded: Tensor) -> Tensor:
        """Map encoded observations, (batch, ...), to rewards, (members, batch)."""
        values = (self.network(encoded) - self.centre) / self.spread
        if self.output_transform == "sigmoid":
            values = values.sigmoid()
        elif self.output_transform == "clipped":
            values = values.clamp(-_OUTPUT_CLIP, _OUTPUT_CLIP)
        return self.weight * values


@dataclass(frozen=True, eq=False)
class NetworkComponent:
    """A `RewardComponent` that applies a network to `next_obs`."""

    encoder: Encoder
    module: RewardNetwork

    uses_termination = False
    uses_previous_observation = False

    @classmethod
    def from_state(
        cls, manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray], encoder: Encoder, options: FitOptions
    ) -> "NetworkComponent":
        """Restore a network. The function in `options.network`, if there is one, is imported.

        Args:
            manifest: A reward's manifest, with the entries from `get_state`.
            arrays: A reward's arrays.
            encoder: The reward's encoder.
            options: The options of the fit.

        Returns:
            The frozen network, on the CPU.

        Raises:
            TrexError: The user's function now builds a module with other parameters.
        """
        network = build_network(encoder.layout.encoded_shape, options, torch.Generator())
        module = RewardNetwork(network, options.ensemble_size, manifest["module"])
        names = [name for name in arrays if name.startswith(_STATE_PREFIX)]
        try:
            module.load_state_dict({name.removeprefix(_STATE_PREFIX): torch.tensor(arrays[name]) for name in names})
        except RuntimeError:
            if options.network:
                raise TrexError(
                    f"the saved weights do not match the module from {options.network}. Restore the architecture "
                    "that the reward was fitted with, or fit it again."
                ) from None
            raise
        return cls(encoder, module.requires_grad_(False))

    @property
    def member_count(self) -> int:
        """The size of the ensemble."""
        return len(self.module.spread)

    def encode(self, features: np.ndarray) -> Tensor:
        """Apply the encoder, and move the result to the module's device.

        Args:
            features: (rows, *encoded_shape).

        Returns:
            The same shape, float32.
        """
        encoder, device = self.encoder, self.module.spread.device
        if encoder.layout.kind != "image":
            return torch.tensor(encoder(features)).to(device)
        return self.standardise_frames(torch.tensor(encoder.apply_mask(features)).to(device))

    def standardise_frames(self, frames: Tensor) -> Tensor:
        """Standardise images on their device, so that they are transferred as bytes.

        Args:
            frames: (rows, channels, height, width), masked.

        Returns:
            The same shape, float32.
        """
        mean, std = (torch.tensor(x).to(frames.device) for x in (self.encoder.mean, self.encoder.std))
        return (frames - mean).div_(std)

    @torch.no_grad()
    def evaluate(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Compute each member's rewards, (members, steps)."""
        return self.module(self.encode(next_obs)).cpu().numpy()

    def get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Export the output transform and the weights. Raise `TrexError` for a network that could not be loaded."""
        if type(self.module.network) not in (EnsembleMLP, EnsembleCNN, UserEnsemble):
            raise TrexError(
                f"a network of type {type(self.module.network).__name__} cannot be saved, because `load_reward` "
                "could not build it. Name a function in the `network` key, or pickle the reward."
            )
        tensors = self.module.state_dict(prefix=_STATE_PREFIX)
        return {"module": self.module.output_transform}, {name: value.cpu().numpy() for name, value in tensors.items()}

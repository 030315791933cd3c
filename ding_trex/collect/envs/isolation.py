"""Private states of the global random generators, so that an environment's draws do not depend on its process."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from ding.envs import BaseEnv

# Exchanging the states of `random` and torch costs as much as a cheap step, so it ends after this many steps if no
# reset or step has drawn from them. Exchanging NumPy's generator is nearly free, and never ends.
_OBSERVED_STEP_COUNT = 50


class IsolatedEnv:
    """A proxy that gives an environment its own states of the global generators of NumPy, `random` and torch (CPU).

    The environment then neither reads nor advances the states that the learner and other environments use.

    Args:
        make_env: A function that creates the environment.
        seed: The seed of the private states, or None for fresh entropy.
        env_id: The environment's index among those of its run, which is mixed into the seed.

    Attributes:
        env: The environment.
    """

    def __init__(self, make_env: Callable[[], BaseEnv], seed: int | None, env_id: int) -> None:
        seed_sequence = np.random.SeedSequence(seed, spawn_key=(env_id,))
        numpy_seed, python_seed, torch_seed = seed_sequence.generate_state(3).tolist()
        self._bit_generator = np.random.MT19937(numpy_seed)
        self._python_state = random.Random(python_seed).getstate()
        self._torch_state = torch.Generator().manual_seed(torch_seed).get_state()
        self._step_count = 0
        self.env: Any = self.call_isolated(make_env)
        self._uses_python_or_torch = False  # draws during creation do not count

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)

    def seed(self, *args: Any) -> None:
        """Call the environment's `seed`, which may seed the global generators."""
        self.call_isolated(self.env.seed, *args)

    def reset(self) -> Any:
        """Call the environment's `reset`."""
        return self.call_isolated(self.env.reset)

    def reset_native(self) -> Any:
        """Call `GymEnv.reset_native`."""
        return self.call_isolated(self.env.reset_native)

    def step(self, action: Any) -> Any:
        """Call the environment's `step`."""
        return self._call_step(self.env.step, action)

    def step_native(self, action: Any) -> Any:
        """Call `GymEnv.step_native`."""
        return self._call_step(self.env.step_native, action)

    def call_isolated(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(*args)`, which is called with the private states of all three generators."""
        outer_states = _exchange_states(self._python_state, self._torch_state)
        try:
            return self._call_with_numpy_state(function, *args)
        finally:
            python_state, torch_state = _exchange_states(*outer_states)
            if python_state != self._python_state or not torch_state.equal(self._torch_state):
                self._uses_python_or_torch = True
            self._python_state, self._torch_state = python_state, torch_state

    def _call_step(self, step: Callable[[Any], Any], action: Any) -> Any:
        self._step_count += 1
        if self._uses_python_or_torch or self._step_count <= _OBSERVED_STEP_COUNT:
            return self.call_isolated(step, action)
        return self._call_with_numpy_state(step, action)

    def _call_with_numpy_state(self, function: Callable[..., Any], *args: Any) -> Any:
        outer_generator = np.random.get_bit_generator()
        np.random.set_bit_generator(self._bit_generator)
        try:
            return function(*args)
        finally:
            np.random.set_bit_generator(outer_generator)


def _exchange_states(python_state: tuple[Any, ...], torch_state: torch.Tensor) -> tuple[tuple[Any, ...], torch.Tensor]:
    """Set the global states of `random` and torch, and return the previous ones."""
    previous_states = random.getstate(), torch.get_rng_state()
    random.setstate(python_state)
    torch.set_rng_state(torch_state)
    return previous_states

"""Seeded rollouts of a policy, and the episodes that they produce."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from ding_trex import trees
from ding_trex.clips import ClipRecorder
from ding_trex.demos import Demos
from ding_trex.threads import limit_threads

_EPISODES_PER_BATCH = 25
_MIN_EPISODE_SEED = 1 << 24  # far above the seeds that training uses
_MAX_EPISODE_SEED = 1 << 31  # exclusive
_SEED_MODULUS = 2**32  # NumPy's global generator takes 32-bit seeds


@dataclass(frozen=True, eq=False)
class Episode:
    """One complete episode, from a rollout or from demos.

    Attributes:
        observations: One row per observation, including the final one.
        terminated: Whether the task ended the episode, as opposed to a time limit.
        actions: The policy's action at each step, or None for a demonstration.
        true_return: The sum of the environment's rewards, or NaN if it is unknown.
        seed: The environment seed, or None for a demonstration.
        clip: A WebM video of the episode, if one was recorded.
    """

    observations: trees.Tree
    terminated: bool
    actions: Sequence[trees.Tree] | None = None
    true_return: float = math.nan
    seed: int | None = None
    clip: bytes | None = None

    @property
    def steps(self) -> int:
        """The number of steps, which is one less than the number of observations."""
        return trees.count_rows(self.observations) - 1


class EnvStep(NamedTuple):
    """The result of one step of a `RolloutEnv`.

    Attributes:
        obs: The observation after the step.
        done: Whether the episode has ended.
        terminated: Whether the task ended the episode, as opposed to a time limit.
        true_return: The episode's true return if `done`, and otherwise NaN.
    """

    obs: trees.Tree
    done: bool = False
    terminated: bool = False
    true_return: float = math.nan


class RolloutEnv(Protocol):
    """The interface that `run_episodes` requires of an environment."""

    @property
    def steps_per_second(self) -> float:
        """The rate at which a clip shows the steps."""

    @property
    def observation_dtype(self) -> np.dtype | None:
        """The dtype of the observation space, or None if it has none."""

    def reset(self, seed: int) -> trees.Tree:
        """Start the episode that `seed` determines, and return its first observation."""

    def step(self, action: trees.Tree) -> EnvStep:
        """Apply an action in the policy's units, and return the result."""

    def render_frame(self) -> np.ndarray | None:
        """Return an RGB image of the current state, shape (height, width, 3), or None if rendering is unavailable."""

    def close(self) -> None:
        """Release the environment's resources."""


class RolloutPolicy(Protocol):
    """The interface that `run_episodes` requires of a policy. DI-engine's `eval_mode` and `collect_mode` have it."""

    def reset(self) -> None:
        """Clear any recurrent state."""

    def forward(self, observations: Mapping[int, trees.Tree], **kwargs: Any) -> Mapping[int, Mapping[str, Any]]:
        """Return an output with the key `action` for each episode index."""


def convert_to_demos(episodes: Sequence[Episode], **fields: Any) -> Demos:
    """Convert episodes to unranked demos, dropping their actions and true returns.

    Args:
        episodes: The episodes, with observations of one structure.
        **fields: Further arguments of `Demos.from_episodes`.

    Returns:
        The demos, in the order of `episodes`.
    """
    terminated = np.array([episode.terminated for episode in episodes])
    return Demos.from_episodes([episode.observations for episode in episodes], terminated=terminated, **fields)


def split_into_episodes(demos: Demos) -> list[Episode]:
    """Convert demos to episodes.

    Args:
        demos: The demos to split.

    Returns:
        One episode per demo, with only its observations and termination flag.
    """
    return [Episode(demos.episode(index), bool(terminated)) for index, terminated in enumerate(demos.get_terminated())]


def sample_episode_seeds(rng: np.random.Generator, count: int) -> list[int]:
    """Sample environment seeds from a range that training does not use.

    Args:
        rng: The source of randomness.
        count: The number of seeds.

    Returns:
        Distinct seeds.
    """
    offsets = rng.choice(_MAX_EPISODE_SEED - _MIN_EPISODE_SEED, size=count, replace=False)
    return (_MIN_EPISODE_SEED + offsets).tolist()


def run_episodes(
    policy: RolloutPolicy,
    make_env: Callable[[], RolloutEnv],
    seeds: Sequence[int],
    *,
    record: bool = False,
    noise_seed: int = 0,
    noise_hold_steps: int = 1,
    **policy_kwargs: Any,
) -> list[Episode]:
    """Run one episode per seed, each in a new environment. The global random generators are restored afterwards.

    Args:
        policy: The policy to run.
        make_env: A function that creates an environment.
        seeds: The environment seed of each episode.
        record: Record a clip of each episode, if the environment can render.
        noise_seed: An offset to the seed of the policy's exploration noise. It does not change the initial states.
        noise_hold_steps: The number of consecutive steps for which a stochastic policy samples the same noise.
            Temporally correlated noise explores further than independent noise.
        **policy_kwargs: Keyword arguments of the policy's `forward`, such as `eps`.

    Returns:
        The episodes, in the order of `seeds`.
    """
    batch_size = 1 if record else _EPISODES_PER_BATCH  # renderers in one process interfere with each other
    episodes = []
    for batch_seeds in itertools.batched(seeds, batch_size):
        with _seed_global_generators((batch_seeds[0] + noise_seed) % _SEED_MODULUS), ExitStack() as stack:
            states = [_EpisodeState(stack.enter_context(closing(make_env())), seed, record) for seed in batch_seeds]
            episodes += _run_batch(policy, states, noise_hold_steps, policy_kwargs)
    return episodes


def compute_actions(
    policy: RolloutPolicy, observations: Mapping[int, trees.Tree], **policy_kwargs: Any
) -> dict[int, trees.Tree]:
    """Compute a policy's actions in one forward pass.

    Args:
        policy: The policy to query.
        observations: One observation per episode index. A recurrent policy keeps a state for each index.
        **policy_kwargs: Keyword arguments of the policy's `forward`.

    Returns:
        The action for each episode index, as NumPy arrays.
    """
    inputs = {index: trees.map_tree(_to_float_tensor, obs) for index, obs in observations.items()}
    outputs = policy.forward(inputs, **policy_kwargs)
    return {index: trees.map_tree(np.asarray, outputs[index]["action"]) for index in observations}


def _to_float_tensor(leaf: Any) -> torch.Tensor:
    return torch.tensor(np.asarray(leaf), dtype=torch.float32)


class _EpisodeState:
    """An episode in progress. `episode` is None until it ends."""

    def __init__(self, env: RolloutEnv, seed: int, record: bool) -> None:
        self._env = env
        self._seed = seed
        self._actions: list[trees.Tree] = []
        self._recorder = ClipRecorder(env.steps_per_second) if record else None
        self.observations: list[trees.Tree] = []
        self.episode: Episode | None = None
        self._append_observation(env.reset(seed), is_final=False)

    def step(self, action: trees.Tree) -> None:
        result = self._env.step(action)
        self._actions.append(action)
        self._append_observation(result.obs, is_final=result.done)
        if result.done:
            self.episode = Episode(
                self._restore_uint8(trees.stack(self.observations)),
                terminated=result.terminated,
                actions=self._actions,
                true_return=result.true_return,
                seed=self._seed,
                clip=self._recorder.finish_clip() if self._recorder else None,
            )
            self.observations.clear()

    def _append_observation(self, obs: trees.Tree, *, is_final: bool) -> None:
        self.observations.append(trees.map_tree(np.array, obs))  # a copy, since an environment may reuse its array
        if self._recorder:
            self._recorder.record_step(self._env.render_frame, is_final=is_final)

    def _restore_uint8(self, observations: trees.Tree) -> trees.Tree:
        """Cast image observations, which the policy receives as floats, back to uint8 if that is lossless."""
        if self._env.observation_dtype != np.uint8:
            return observations
        as_uint8 = observations.astype(np.uint8)
        return as_uint8 if np.array_equal(observations, as_uint8) else observations


def _run_batch(
    policy: RolloutPolicy, states: Sequence[_EpisodeState], noise_hold_steps: int, policy_kwargs: dict[str, Any]
) -> list[Episode]:
    """Step the episodes in lockstep until all have ended."""
    leaf_shapes = map(np.shape, trees.get_leaves(states[0].observations[0]).values())
    with limit_threads(max(leaf_shapes, key=len)):
        policy.reset()
        base_seed = torch.initial_seed()
        for step_index in itertools.count():
            observations = {index: state.observations[-1] for index, state in enumerate(states) if not state.episode}
            if not observations:
                break
            if noise_hold_steps > 1:
                torch.default_generator.manual_seed(hash((base_seed, step_index // noise_hold_steps)) % _SEED_MODULUS)
            for index, action in compute_actions(policy, observations, **policy_kwargs).items():
                states[index].step(action)
    return [state.episode for state in states if state.episode]


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """Seed torch's and NumPy's global generators, which DI-engine's policies explore with, and restore them on exit."""
    numpy_state = np.random.get_state()
    with torch.random.fork_rng(devices=range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)):
        torch.manual_seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)

"""Recovery of synthetic products, gates and rings: `python -m benchmarks.composition --help`.

A scripted policy with a skill from 0 to 1 generates the episodes. The reward is fitted to 100 episodes of low skill,
ranked by return, and is compared with the true reward on each step of 50 episodes of high skill.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np

from ding_trex import Demos, Reward, fit, load_demos

DEMO_COUNT = 100
TEST_EPISODE_COUNT = 50
STEP_COUNT = 60
DEMO_SKILLS = (0.0, 0.5)
TEST_SKILLS = (0.6, 1.0)
FIRST_SEED = 2003  # the search was tuned on lower seeds


def simulate_carrying(skills: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Reach a box, which attaches to the hand within 0.2 and may slip, and carry it to a goal.

    Args:
        skills: (episodes, 1).
        rng: The source of randomness.

    Returns:
        (episodes, observations, 11): hand, box, goal, the hand's velocity, whether it holds the box, and noise.
    """
    hand, box, goal = rng.uniform(-1, 1, (3, len(skills), 2))
    velocity, is_holding, rows = np.zeros_like(hand), np.zeros(skills.shape, bool), []
    for _ in range(STEP_COUNT + 1):
        rows.append(np.hstack([hand, box, goal, velocity, is_holding, rng.normal(size=hand.shape)]))
        direction = _normalise_rows(np.where(is_holding, goal - box, box - hand))
        velocity = 0.5 * velocity + 0.5 * (skills * direction + rng.normal(0, 0.5, hand.shape))
        hand, box = hand + 0.1 * velocity, box + 0.1 * velocity * is_holding
        is_holding = (np.linalg.norm(hand - box, axis=1, keepdims=True) < 0.2) & (rng.random(skills.shape) > 0.05)
    return np.stack(rows, axis=1)


def simulate_following(skills: np.ndarray, rng: np.random.Generator, dimension: int = 2) -> np.ndarray:
    """Keep a distance of 0.6 from a target that moves at random.

    Args:
        skills: (episodes, 1).
        rng: The source of randomness.
        dimension: The number of coordinates.

    Returns:
        (episodes, observations, 4 * dimension): position, velocity, the target's position, the target's velocity.
    """
    position, target = rng.uniform(-0.8, 0.8, (2, len(skills), dimension))
    velocity, target_velocity = np.zeros((2, *position.shape))
    rows = []
    for _ in range(STEP_COUNT + 1):
        rows.append(np.hstack([position, velocity, target, target_velocity]))
        error = target - 0.6 * _normalise_rows(target - position) - position
        velocity = 0.5 * velocity + 0.5 * (skills * np.tanh(3 * error) + rng.normal(0, 0.6, position.shape))
        target_velocity = 0.9 * target_velocity - 0.02 * target + rng.normal(0, 0.1, position.shape)
        position, target = position + 0.1 * velocity, target + 0.1 * target_velocity
    return np.stack(rows, axis=1)


def simulate_running(skills: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample autoregressive features. The means of the first and the fifth rise with the skill.

    Args:
        skills: (episodes, 1).
        rng: The source of randomness.

    Returns:
        (episodes, observations, 10).
    """
    means = rng.normal(0, 0.3, (len(skills), 10)) + skills * np.isin(np.arange(10), (0, 4))
    rows = [means + rng.normal(0, 0.45, means.shape)]
    for _ in range(STEP_COUNT):
        rows.append(means + 0.9 * (rows[-1] - means) + rng.normal(0, 0.2, means.shape))
    return np.stack(rows, axis=1)


def _normalise_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _compute_distance(obs: np.ndarray, first: int, second: int, dimension: int = 2) -> np.ndarray:
    return np.linalg.norm(obs[..., first : first + dimension] - obs[..., second : second + dimension], axis=-1)


class Problem(NamedTuple):
    """A simulator, and the true reward as a function of `next_obs`."""

    simulate: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    compute_reward: Callable[[np.ndarray], np.ndarray]


TUNING_PROBLEMS = {
    "product": Problem(
        simulate_carrying, lambda x: np.exp(-3 * _compute_distance(x, 0, 2)) * (2 - _compute_distance(x, 2, 4))
    ),
    "gate": Problem(
        simulate_carrying, lambda x: x[..., 8] * (2 - _compute_distance(x, 2, 4)) - _compute_distance(x, 0, 2)
    ),
    "ring": Problem(simulate_following, lambda x: -np.abs(_compute_distance(x, 0, 4) - 0.6)),
    "feature_product": Problem(simulate_running, lambda x: x[..., 0] * x[..., 4]),
    "tanh_product": Problem(
        simulate_carrying,
        lambda x: (1 - np.tanh(2 * _compute_distance(x, 0, 2))) * (1 - np.tanh(_compute_distance(x, 2, 4))),
    ),
    "ball_gate": Problem(
        simulate_carrying, lambda x: (_compute_distance(x, 0, 2) < 0.3) * (2.5 - _compute_distance(x, 2, 4))
    ),
}
HELD_OUT_PROBLEMS = {
    "threshold_gate": Problem(simulate_running, lambda x: (x[..., 4] > 0.4) * x[..., 0]),
    "gaussian_ring": Problem(
        lambda skills, rng: simulate_following(skills, rng, 3),
        lambda x: np.exp(-np.square((_compute_distance(x, 0, 6, 3) - 0.6) / 0.3)),
    ),
}
PROBLEMS = TUNING_PROBLEMS | HELD_OUT_PROBLEMS


def generate_demos(problem: Problem, seed: int) -> Demos:
    """Generate episodes of low skill.

    Args:
        problem: The simulator and the true reward.
        seed: The seed of the episodes.

    Returns:
        The episodes, ranked by return.
    """
    rng = np.random.default_rng(seed)
    episodes = problem.simulate(rng.uniform(*DEMO_SKILLS, (DEMO_COUNT, 1)), rng).astype(np.float32)
    return load_demos(episodes, problem.compute_reward(episodes[:, 1:]).sum(axis=1))


def compute_step_correlation(problem: Problem, reward: Reward, seed: int) -> float:
    """Compare a reward with the true one on episodes of high skill.

    Args:
        problem: The simulator and the true reward.
        reward: The fitted reward.
        seed: The seed of the episodes.

    Returns:
        The Pearson correlation over all steps.
    """
    rng = np.random.default_rng([seed, 1])
    episodes = problem.simulate(rng.uniform(*TEST_SKILLS, (TEST_EPISODE_COUNT, 1)), rng).astype(np.float32)
    obs, next_obs = np.concatenate(episodes[:, :-1]), np.concatenate(episodes[:, 1:])
    return float(np.corrcoef(reward(obs, next_obs, False), problem.compute_reward(next_obs))[0, 1])


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(PROBLEMS))
@click.option("--seed", "seeds", type=int, multiple=True, default=range(FIRST_SEED, FIRST_SEED + 3), show_default=True)
@click.option("--explain", is_flag=True, help="Print each reward's formula.")
def main(names: tuple[str, ...], seeds: tuple[int, ...], explain: bool) -> None:
    """Print the per-step correlation and the CPU time of the default fit, for the named problems or for all."""
    for name in names or PROBLEMS:
        for seed in seeds:
            demos, start_time = generate_demos(PROBLEMS[name], seed), time.process_time()
            reward = fit(demos, seed)
            seconds = time.process_time() - start_time
            correlation = compute_step_correlation(PROBLEMS[name], reward, seed)
            print(f"{name} {seed}: {correlation:.3f} ({reward.report.form}, {seconds:.1f} s)", flush=True)
            if explain:
                print(reward.explain())


if __name__ == "__main__":
    main()

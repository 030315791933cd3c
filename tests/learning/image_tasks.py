"""Small synthetic tasks with image observations and known rewards."""

import numpy as np

from ding_trex import Demos

SIDE = 40
AGENT_COLOUR, GOAL_COLOUR = (20, 20, 20), (60, 140, 220)


def draw_squares(positions_by_colour):
    """Return RGB frames with a 3 x 3 square at each (row, column)."""
    frames = np.full((len(next(iter(positions_by_colour.values()))), SIDE, SIDE, 3), 244, np.uint8)
    for colour, positions in positions_by_colour.items():
        for frame, (row, column) in zip(frames, positions, strict=True):
            frame[row - 1 : row + 2, column - 1 : column + 2] = colour
    return frames


def make_goal_episodes(count=30, length=12, seed=0):
    """Return frames of a random walk and a goal, and each step's reward: minus their distance."""
    rng = np.random.default_rng(seed)
    agents = (rng.integers(4, 36, (count, 1, 2)) + rng.integers(-2, 3, (count, length, 2)).cumsum(axis=1)).clip(2, 37)
    goals = rng.integers(4, 36, (count, 1, 2)).repeat(length, axis=1)
    frames = [draw_squares({GOAL_COLOUR: goal, AGENT_COLOUR: agent}) for goal, agent in zip(goals, agents, strict=True)]
    return np.array(frames), -np.linalg.norm(agents - goals, axis=2)[:, 1:]


def make_pellet_episodes(count=30, length=40, seed=0):
    """Return grids whose channels are a random walk and pellets, and each step's reward: 1 for a pellet."""
    rng = np.random.default_rng(seed)
    grids, rewards = np.zeros((count, length, 7, 7, 2), np.uint8), np.zeros((count, length))
    for episode in range(count):
        pellets, position, speed = np.indices((7, 7)).sum(axis=0) % 2, np.array([3, 3]), rng.uniform(0.1, 1)
        for step in range(length):
            rewards[episode, step], pellets[*position] = pellets[*position], 0
            grids[episode, step, *position, 0], grids[episode, step, :, :, 1] = 1, pellets
            position = (position + rng.integers(-1, 2, 2) * (rng.random() < speed)).clip(0, 6)
    return grids, rewards[:, 1:]


def render_grids(grids):
    """Draw the results of `make_pellet_episodes` as greyscale images of 35 x 35."""
    return np.kron(grids[..., 0], np.full((5, 5), 200, np.uint8)) + np.kron(grids[..., 1], np.pad([[np.uint8(90)]], 2))


def stack_frames(frames, depth=3):
    """Convert (episodes, steps, ...) to stacks whose newest frame is the last."""
    return frames[:, (np.arange(frames.shape[1])[:, None] + np.arange(1 - depth, 1)).clip(0)]


def rank_episodes(episodes, rewards):
    return Demos.from_episodes(list(episodes), terminated=np.zeros(len(rewards), bool)).with_returns(rewards.sum(1))


def correlate_rewards(reward, episodes, rewards, window=1):
    """Return the correlation of the learned and the true rewards, summed over windows of steps."""
    learned = [reward(frames[:-1], frames[1:], False) for frames in episodes]
    return np.corrcoef(np.reshape([learned, rewards], (2, -1, window)).sum(axis=2))[0, 1]

"""Carry, a task with two stages: reach a box, and then carry it to a goal."""

import math
from typing import Any

import gymnasium
import numpy as np

ENV_ID = f"{__name__}:Carry-v0"
FEATURE_NAMES = ["x", "y", "vx", "vy", "box_x", "box_y", "goal_x", "goal_y", "holding"]
TIME_LIMIT = 60  # steps
ARENA_HALF_WIDTH = 1.2
GRASP_RADIUS = 0.15
_MIN_START_DISTANCE = 0.6  # between any two of the agent, the box and the goal
_ZERO_PROGRESS_DISTANCE = 2.0  # between the box and the goal
_DELIVERY_REWARD = 4.0  # per step on which the box is held at the goal


class Carry(gymnasium.Env):
    """A point in a square arena, whose action is a target velocity in [-1, 1] on each axis.

    It grasps the box on contact. With progress = 1 - distance(box, goal) / 2, the reward is
    4 * holding * progress - distance(agent, box). It only scores policies, and T-REX never receives it.
    """

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(-ARENA_HALF_WIDTH, ARENA_HALF_WIDTH, (len(FEATURE_NAMES),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Sample the positions of the agent, the box and the goal."""
        super().reset(seed=seed)
        points = [(0.0, 0.0)] * 3
        while min(map(math.dist, points, points[1:] + points[:1])) < _MIN_START_DISTANCE:
            points = list(map(tuple, self.np_random.uniform(-0.8, 0.8, (3, 2)).tolist()))
        self.position, self.box, self.goal = points
        self.velocity = (0.0, 0.0)
        self.is_holding = False
        return self._get_observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move the velocity 30% of the way to `action`, and advance the position. No episode terminates."""
        self.velocity = tuple(
            0.7 * current + 0.3 * target for current, target in zip(self.velocity, action.tolist(), strict=True)
        )
        self.position = tuple(
            min(max(coordinate + 0.1 * velocity, -ARENA_HALF_WIDTH), ARENA_HALF_WIDTH)
            for coordinate, velocity in zip(self.position, self.velocity, strict=True)
        )
        self.is_holding = self.is_holding or math.dist(self.position, self.box) < GRASP_RADIUS
        if self.is_holding:
            self.box = self.position
        progress = 1 - math.dist(self.box, self.goal) / _ZERO_PROGRESS_DISTANCE
        reward = _DELIVERY_REWARD * self.is_holding * progress - math.dist(self.position, self.box)
        return self._get_observation(), reward, False, False, {}

    def _get_observation(self) -> np.ndarray:
        return np.array([*self.position, *self.velocity, *self.box, *self.goal, self.is_holding], np.float32)


gymnasium.register("Carry-v0", f"{__name__}:Carry", max_episode_steps=TIME_LIMIT)

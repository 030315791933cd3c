"""Two goal-reaching tasks that terminate at the goal. They test the goal heuristics on tasks other than LunarLander."""

import math
from typing import Any

import gymnasium
import numpy as np

PARKING_ID = f"{__name__}:Parking-v0"
ERRAND_ID = f"{__name__}:Errand-v0"

type StepResult = tuple[np.ndarray, float, bool, bool, dict]


class Parking(gymnasium.Env):
    """Stop a frictionless point mass in a goal region near the boundary of a rectangular area.

    The observation is (x, y, vx, vy), and the action is the acceleration (ax, ay). An episode terminates when the
    mass is in the goal region at low speed, or when it reaches the boundary.
    """

    observation_space = gymnasium.spaces.Box(-50, 50, (4,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    AREA_SIZE = (20, 12)  # m
    GOAL_POSITION = (18, 4)  # m
    GOAL_RADIUS = 0.5  # m
    MAX_PARKED_SPEED = 0.15  # m/s
    TIME_STEP = 0.2  # s
    STEP_PENALTY = 0.02
    GOAL_BONUS = 30
    CRASH_PENALTY = 10

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """Sample a position and a velocity in the left part of the area."""
        super().reset(seed=seed)
        self.state = self.np_random.uniform((2, 2, 0, -1), (8, 10, 2, 1)).tolist()
        return np.array(self.state, np.float32), {}

    def step(self, action: Any) -> StepResult:
        """Apply an acceleration for one time step, with semi-implicit Euler integration."""
        previous_potential = self._compute_potential()
        x, y, vx, vy = self.state
        ax, ay = np.asarray(action).tolist()
        vx, vy = vx + self.TIME_STEP * ax, vy + self.TIME_STEP * ay
        x, y = x + self.TIME_STEP * vx, y + self.TIME_STEP * vy
        self.state = [x, y, vx, vy]

        crashed = not (0 < x < self.AREA_SIZE[0] and 0 < y < self.AREA_SIZE[1])
        parked = math.dist((x, y), self.GOAL_POSITION) < self.GOAL_RADIUS and math.hypot(vx, vy) < self.MAX_PARKED_SPEED
        shaping = self._compute_potential() - previous_potential
        reward = shaping - self.STEP_PENALTY + self.GOAL_BONUS * parked - self.CRASH_PENALTY * crashed
        return np.array(self.state, np.float32), reward, crashed or parked, False, {}

    def _compute_potential(self) -> float:
        return -(math.dist(self.state[:2], self.GOAL_POSITION) + 2 * math.hypot(*self.state[2:]))


class Errand(gymnasium.Env):
    """Move to a goal that is sampled for each episode, in the square [-1, 1]².

    The observation is (x, y, goal_x, goal_y). Each action is a fixed displacement along one axis, and there is no
    no-op. An episode terminates at the goal or outside the square.
    """

    observation_space = gymnasium.spaces.Box(-1.1, 1.1, (4,))
    action_space = gymnasium.spaces.Discrete(4)

    DISPLACEMENTS = ((0.04, 0), (-0.04, 0), (0, 0.04), (0, -0.04))
    GOAL_RADIUS = 0.06
    MIN_INITIAL_DISTANCE = 1
    SHAPING_WEIGHT = 10  # reward per unit of distance
    STEP_PENALTY = 0.02
    GOAL_BONUS = 20
    OUT_OF_BOUNDS_PENALTY = 5

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """Sample a position and a goal that are at least `MIN_INITIAL_DISTANCE` apart."""
        super().reset(seed=seed)
        self.position = self.goal = [0.0, 0.0]
        while math.dist(self.position, self.goal) < self.MIN_INITIAL_DISTANCE:
            self.position, self.goal = self.np_random.uniform(-0.9, 0.9, (2, 2)).tolist()
        return np.array(self.position + self.goal, np.float32), {}

    def step(self, action: Any) -> StepResult:
        """Move by the displacement that `action` indexes."""
        previous_distance = math.dist(self.position, self.goal)
        dx, dy = self.DISPLACEMENTS[action]
        self.position = [self.position[0] + dx, self.position[1] + dy]

        distance = math.dist(self.position, self.goal)
        arrived = distance < self.GOAL_RADIUS
        out_of_bounds = max(map(abs, self.position)) > 1
        shaping = self.SHAPING_WEIGHT * (previous_distance - distance)
        reward = shaping - self.STEP_PENALTY + self.GOAL_BONUS * arrived - self.OUT_OF_BOUNDS_PENALTY * out_of_bounds
        return np.array(self.position + self.goal, np.float32), reward, out_of_bounds or arrived, False, {}


gymnasium.register("Parking-v0", f"{__name__}:Parking", max_episode_steps=200)
gymnasium.register("Errand-v0", f"{__name__}:Errand", max_episode_steps=100)

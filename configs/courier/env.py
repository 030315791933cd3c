"""Courier, an example of a custom task: reach a goal and avoid a hazard, whose positions are sampled per episode."""

import math
from typing import Any

import gymnasium
import numpy as np

ENV_ID = f"{__name__}:Courier-v0"
FEATURE_NAMES = ["x", "y", "vx", "vy", "goal_x", "goal_y", "hazard_x", "hazard_y"]
TIME_LIMIT = 60  # steps
ARENA_HALF_WIDTH = 1.2
HAZARD_RADIUS = 0.25
HAZARD_PENALTY = 3.0  # per step inside the hazard
_FRAME_SIDE_PIXELS = 160


class Courier(gymnasium.Env):
    """A point in a square arena, whose action is a target velocity in [-1, 1] on each axis.

    The reward is minus the distance to the goal, minus a penalty inside the hazard. It only scores policies, and T-REX
    never receives it.

    Args:
        render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 20}

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(-ARENA_HALF_WIDTH, ARENA_HALF_WIDTH, (len(FEATURE_NAMES),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Sample a start and a goal more than 1 apart, with the hazard near their midpoint."""
        super().reset(seed=seed)
        start = goal = np.zeros(2)
        while math.dist(start, goal) <= 1:
            start, goal = self.np_random.uniform(-0.8, 0.8, (2, 2))
        hazard = (start + goal) / 2 + self.np_random.uniform(-0.12, 0.12, 2)
        # For two elements, Python floats are several times as fast as NumPy arrays.
        self.position, self.goal, self.hazard = (tuple(point.tolist()) for point in (start, goal, hazard))
        self.velocity = (0.0, 0.0)
        return self._get_observation(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move the velocity 30% of the way to `action`, and advance the position. No episode terminates."""
        x, y = self.position
        vx, vy = self.velocity
        target_vx, target_vy = np.asarray(action).tolist()
        self.velocity = vx, vy = 0.7 * vx + 0.3 * target_vx, 0.7 * vy + 0.3 * target_vy
        limit = ARENA_HALF_WIDTH
        self.position = min(max(x + 0.08 * vx, -limit), limit), min(max(y + 0.08 * vy, -limit), limit)
        is_in_hazard = math.dist(self.position, self.hazard) < HAZARD_RADIUS
        reward = -math.dist(self.position, self.goal) - HAZARD_PENALTY * is_in_hazard
        return self._get_observation(), reward, False, False, {}

    def render(self) -> Any:
        """Return an RGB image with the y axis pointing up: an orange hazard, a blue goal and a black agent."""
        coordinates = np.linspace(-ARENA_HALF_WIDTH, ARENA_HALF_WIDTH, _FRAME_SIDE_PIXELS)
        x, y = np.meshgrid(coordinates, -coordinates, sparse=True)
        frame = np.full((_FRAME_SIDE_PIXELS, _FRAME_SIDE_PIXELS, 3), 245, np.uint8)
        for (centre_x, centre_y), radius, colour in (
            (self.hazard, HAZARD_RADIUS, (230, 130, 60)),
            (self.goal, 0.09, (60, 140, 220)),
            (self.position, 0.05, (20, 20, 20)),
        ):
            frame[np.hypot(x - centre_x, y - centre_y) < radius] = colour
        return frame

    def _get_observation(self) -> np.ndarray:
        return np.array(self.position + self.velocity + self.goal + self.hazard, np.float32)


gymnasium.register("Courier-v0", f"{__name__}:Courier", max_episode_steps=TIME_LIMIT)

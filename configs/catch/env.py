"""Catch, an example of a task with image observations: move a paddle under falling fruit, and away from bombs."""

from typing import Any

import gymnasium
import numpy as np

ENV_ID = f"{__name__}:Catch-v0"
TIME_LIMIT = 60  # steps
LANE_COUNT = 6
ROW_COUNT = 6
_CELL_SIDE = 6  # pixels
_FRAME_SIDE = LANE_COUNT * _CELL_SIDE  # pixels
_STEPS_PER_ITEM = 3
_BACKGROUND_COLOUR = (20, 24, 40)
_PADDLE_COLOUR = (235, 235, 235)
_COLOUR_BY_REWARD = {1: (70, 200, 90), -1: (230, 70, 60)}
_FRUIT_PROBABILITY = 0.6
_RENDER_SCALE = 6


class Catch(gymnasium.Env):
    """Items fall by one row per step. The actions move the paddle one lane to the left, not at all, or to the right.

    The reward is +1 for green fruit and -1 for a red bomb that lands on the paddle. It only scores policies, and T-REX
    never receives it. The observation is an RGB image of 36 x 36 pixels.

    Args:
        render_mode: "rgb_array" or None.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = gymnasium.spaces.Box(0, 255, (_FRAME_SIDE, _FRAME_SIDE, 3), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3)
        self._background = np.full(self.observation_space.shape, _BACKGROUND_COLOUR, np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        """Start with no items, and the paddle in a random lane."""
        super().reset(seed=seed)
        self.paddle_lane = int(self.np_random.integers(LANE_COUNT))
        self.items: list[tuple[int, int, int]] = []  # the row, the lane and the reward, lowest item first
        self._step_count = 0
        return self._draw_frame(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move the paddle and the items. No episode terminates."""
        self.paddle_lane = min(max(self.paddle_lane + int(action) - 1, 0), LANE_COUNT - 1)
        self.items = [(row + 1, lane, value) for row, lane, value in self.items if row + 1 < ROW_COUNT]
        reward = sum(value for row, lane, value in self.items if (row, lane) == (ROW_COUNT - 1, self.paddle_lane))
        if self._step_count % _STEPS_PER_ITEM == 0:
            value = 1 if self.np_random.random() < _FRUIT_PROBABILITY else -1
            self.items.append((0, int(self.np_random.integers(LANE_COUNT)), value))
        self._step_count += 1
        return self._draw_frame(), float(reward), False, False, {}

    def render(self) -> Any:
        """Return the observation, enlarged."""
        return self._draw_frame().repeat(_RENDER_SCALE, axis=0).repeat(_RENDER_SCALE, axis=1)

    def _draw_frame(self) -> np.ndarray:
        frame = self._background.copy()
        frame[-3:, self.paddle_lane * _CELL_SIDE : (self.paddle_lane + 1) * _CELL_SIDE] = _PADDLE_COLOUR
        for row, lane, value in self.items:
            top, left = row * _CELL_SIDE + 1, lane * _CELL_SIDE + 1
            frame[top : top + _CELL_SIDE - 2, left : left + _CELL_SIDE - 2] = _COLOUR_BY_REWARD[value]
        return frame


gymnasium.register("Catch-v0", f"{__name__}:Catch", max_episode_steps=TIME_LIMIT)

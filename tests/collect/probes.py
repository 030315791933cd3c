"""Instrumented environments, for tests of spaces, units and worker failures."""

import os
import random
import signal
import time

import gym
import gymnasium
import numpy as np
import torch

from tests.support import Point

ACTIONS = []
SPACES = {}


class Probe(gymnasium.Env):
    """An environment with the spaces in `SPACES`, which appends each action to `ACTIONS`."""

    def __init__(self):
        self.observation_space = SPACES.get("observations", gymnasium.spaces.Box(-1, 1, (2,)))
        self.action_space = SPACES.get("actions", gymnasium.spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        ACTIONS.append(action)
        return self.observation_space.sample(), self.np_random.random(), False, False, {}


class Rescaled(Point):
    """A `Point` whose observations and rewards have other units."""

    def __init__(self, obs_unit=1.0, reward_unit=1.0, **kwargs):
        super().__init__(**kwargs)
        self.obs_unit, self.reward_unit = obs_unit, reward_unit

    def reset(self, **kwargs):
        return (super().reset(**kwargs)[0] + 5) * self.obs_unit, {}

    def step(self, action):
        obs, reward, *rest = super().step(action)
        return (obs + 5) * self.obs_unit, reward * self.reward_unit, *rest


class Faulty(Point):
    """A `Point` whose step takes `step_seconds`, or fails with `fault` in any process except `parent_pid`."""

    def __init__(self, parent_pid=None, fault=None, step_seconds=0):
        super().__init__()
        self.fault = None if parent_pid == os.getpid() else fault
        self.step_seconds = step_seconds

    def step(self, action):
        if self.fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "exit":
            os._exit(3)
        if self.fault == "raise":
            raise OSError("simulator disconnected")
        if self.fault or self.step_seconds:
            time.sleep(600 if self.fault else self.step_seconds)
        return super().step(action)


class GlobalNoise(Point):
    """A `Point` that adds noise from the global generators, of which only NumPy's is used after `quiet_steps` steps."""

    def __init__(self, quiet_steps=0, **kwargs):
        super().__init__(**kwargs)
        self.quiet_steps = quiet_steps
        self.draw_noise = np.random.normal if quiet_steps else draw_global_noise
        self.offset = draw_global_noise()

    def reset(self, **kwargs):
        return super().reset(**kwargs)[0] + self.offset + (0 if self.quiet_steps else self.draw_noise()), {}

    def step(self, action):
        obs, *rest = super().step(action)
        self.step_count = getattr(self, "step_count", 0) + 1
        return obs + (self.draw_noise() if self.step_count > self.quiet_steps else 0), *rest


class Endless(Point):
    """A `Point` whose episodes never end, with a constant reward."""

    def __init__(self, reward=-1.0, continuous=False, reward_override=None, render_mode=None):
        super().__init__(continuous, reward_override, render_mode)
        self.reward = reward

    def step(self, action):
        return super().step(action)[0], self.reward, False, False, {}


def draw_global_noise():
    return np.random.normal() + random.random() + torch.rand(1).item()


def append_constant_feature(env):
    space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    return gymnasium.wrappers.TransformObservation(env, lambda obs: np.append(obs, 7), space)


gymnasium.register("Endless-v0", Endless)
for env_class in (Probe, Rescaled, Faulty, GlobalNoise):
    gymnasium.register(f"{env_class.__name__}-v0", env_class, max_episode_steps=10)


def apply_identity_wrapper(env):
    return gym.Wrapper(env)

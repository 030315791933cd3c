"""Small tasks, configs and demos that several test modules use."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import torch
from click.testing import CliRunner
from ding.utils import deep_merge_dicts
from easydict import EasyDict

from ding_trex import Demos, fit
from ding_trex.cli import main

ROOT = Path(__file__).parents[1]
LUNAR_LANDER_DIRECTORY = ROOT / "configs/lunarlander"
TIME_LIMIT = 20
__all__ = ["fit"]


class Point(gymnasium.Env):
    """A point on a line whose reward is its position. The episode terminates at the left end.

    `reward_override` replaces the reward by "zero", "nan" or "noise". From step `nan_from_step` on, counted over all
    episodes, the observation contains NaN.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, continuous=False, reward_override=None, render_mode=None, nan_from_step=None):
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,)) if continuous else gymnasium.spaces.Discrete(2)
        self.continuous, self.reward_override, self.render_mode = continuous, reward_override, render_mode
        self.finite_steps_left = nan_from_step or np.inf

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.3, 0.3)
        return np.array([self.x, 0.0]), {}

    def step(self, action):
        move = 0.2 * (float(action[0]) if self.continuous else 2 * action - 1)
        self.x += move
        rewards = {
            None: self.x,
            "zero": 0.0,
            "nan": np.nan,
            "noise": 1e12 * int.from_bytes(os.urandom(1), "big"),
        }
        self.finite_steps_left -= 1
        obs = np.array([self.x, move if self.finite_steps_left > 0 else np.nan])
        return obs, rewards[self.reward_override], self.x < -0.7, False, {}

    def render(self):
        frame = np.zeros((16, 64, 3), np.uint8)
        frame[:, int(np.clip(16 + 10 * self.x, 0, 63))] = 255
        return frame


gymnasium.register("Point-v0", Point, max_episode_steps=TIME_LIMIT)


def make_point_demos(episodes=30, seed=0):
    env, rng = gymnasium.make("Point-v0", disable_env_checker=True), np.random.default_rng(seed)
    observations, returns, terminations = [], [], []
    for episode in range(episodes):
        rows, total, terminated, truncated = [env.reset(seed=episode)[0]], 0.0, False, False
        while not (terminated or truncated):
            obs, reward, terminated, truncated, _ = env.step(int(rng.integers(2)))
            rows.append(obs)
            total += reward
        observations.append(np.array(rows, np.float32))
        returns.append(total)
        terminations.append(terminated)
    return Demos.from_episodes(observations, terminated=np.array(terminations)).with_returns(returns)


def make_random_demos(episodes=30, features=3, seed=0, lengths=(10, 40)):
    """The true reward is the first feature."""
    rng = np.random.default_rng(seed)
    rows = [rng.normal(rng.normal(size=features), 1, (rng.integers(*lengths), features)) for _ in range(episodes)]
    return Demos.from_episodes([r.astype(np.float32) for r in rows]).with_returns([r[1:, 0].sum() for r in rows])


_HIDDEN = dict(encoder_hidden_size_list=[16], actor_head_hidden_size=16, critic_head_hidden_size=16)
_OFF_POLICY = dict(learn=dict(update_per_collect=3, batch_size=16), collect=dict(n_sample=32), random_collect_size=32)
_ON_POLICY = dict(model=_HIDDEN, learn=dict(epoch_per_collect=2, batch_size=32), collect=dict(n_sample=64))
_EPS = dict(eps=dict(type="exp", start=0.9, end=0.1, decay=100))
POLICIES = {
    "ppo": ("ppo", _ON_POLICY),
    "ppo_fixed_adv": ("ppo", {**_ON_POLICY, "recompute_adv": False}),
    "ppo_continuous": (
        "ppo",
        {**_ON_POLICY, "action_space": "continuous", "model": dict(_HIDDEN, action_space="continuous", action_shape=1)},
    ),
    "ppo_offpolicy": ("ppo_offpolicy", {**_OFF_POLICY, "model": _HIDDEN}),
    "a2c": ("a2c", _ON_POLICY),
    "pg": ("pg", dict(learn=dict(batch_size=8), collect=dict(n_episode=6))),
    "sac": ("sac", {**_OFF_POLICY, "model": dict(action_shape=1, action_space="reparameterization")}),
    "sac_columns": (
        "sac",
        {
            **_OFF_POLICY,
            "model": dict(type="trex_qac", action_shape=1),
            "other": dict(replay_buffer=dict(type="trex_replay")),
            "collect": dict(n_sample=32, collector=dict(return_steps=3)),
        },
    ),
    "discrete_sac": ("discrete_sac", {**_OFF_POLICY, "other": _EPS}),
    "dqn": ("dqn", {**_OFF_POLICY, "other": _EPS}),
    "dqn_nstep": ("dqn", {**_OFF_POLICY, "other": _EPS, "nstep": 3}),
}


def make_point_config(name, reward_override=None):
    """A plain DI-engine config pair. Any true return of the task would meet its `stop_value`."""
    policy_type, policy = POLICIES[name]
    policy = EasyDict(policy, cuda=False, eval=dict(evaluator=dict(eval_freq=2)))
    policy.model = {"obs_shape": 2, "action_shape": 2, **policy.get("model", {})}
    policy.other = deep_merge_dicts(dict(replay_buffer=dict(replay_buffer_size=1000)), policy.get("other", {}))
    make_kwargs = dict(continuous=policy.model.action_shape == 1, reward_override=reward_override)
    env = dict(env_id="tests.support:Point-v0", library="gymnasium", make_kwargs=make_kwargs, stop_value=-1000)
    env.update(collector_env_num=4, evaluator_env_num=2, n_evaluator_episode=2)
    create = dict(env=dict(type="trex_gym"), env_manager=dict(type="base"), policy=dict(type=policy_type))
    if "type" in policy.other.replay_buffer:
        create["replay_buffer"] = dict(type=policy.other.replay_buffer.type)
    return EasyDict(exp_name="run", env=env, policy=policy), EasyDict(create)


def make_manual_config(name, reward_override=None, **keys):
    """Add a `reward_model` to a plain config that names DI-engine's own collector, and so keeps it."""
    main, create = make_point_config(name, reward_override)
    main.reward_model = dict(type="trex", **keys)
    create.collector = dict(type="sample")
    return main, create


def write_config(path, main_config, create_config):
    lines = ["from math import inf", "from easydict import EasyDict", "import ding_trex"]
    lines += [f"main_config = EasyDict({main_config})", f"create_config = EasyDict({create_config})"]
    Path(path).write_text("\n".join(lines))
    return str(path)


def get_weights(policy):
    return torch.cat([value.flatten() for value in policy.learn_mode.state_dict()["model"].values()])


def run_cli(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def start_program(program, *arguments, **options):
    """Start a program of the current virtual environment."""
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    return subprocess.Popen(command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)


def run_program(program, *arguments):
    process = start_program(program, *arguments)
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    return out


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False

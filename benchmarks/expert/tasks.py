"""The tasks of the benchmark, with their step budgets and their sources of demos."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from benchmarks.expert.relabelling import RewardFunction, get_success_signal
from benchmarks.protocol import ConfigPair
from ding_trex.configs import templates

META_WORLD_TIME_LIMIT = 200  # steps. The scripted demos take about 100, and envpool's default is 500
# A quarter of the template's updates for continuous actions, which halves the time of a run.
_POLICY_SETTINGS = dict(learn=dict(epoch_per_collect=5, batch_size=512, learning_rate=2e-3))


@dataclass(frozen=True)
class Task:
    """An envpool environment and the protocol of its runs.

    Attributes:
        env_id: envpool's id.
        demo_source: `file` is the path on the command line. `scripted` is successes of a scripted policy. `trained` is
            episodes of PPO on the true reward. `mixed` adds those to an untrained policy's, and ranks all by return.
        step_count: The step budget of every arm.
        discount: PPO's discount factor.
        demo_count: The number of successful demos.
        demonstrator_step_count: The step budget of the PPO run that generates the demos, if there is one.
        make_kwargs: Keyword arguments of envpool's `make`.
        uses_template: Whether PPO has the template's settings, because it stays on a plateau with the cheaper ones.
        demonstrator_discount: The discount factor of that PPO run, if it differs.
        demonstrator_reward: The reward of that PPO run.
    """

    env_id: str
    demo_source: Literal["file", "scripted", "trained", "mixed"]
    step_count: int
    discount: float
    demo_count: int = 5
    demonstrator_step_count: int = 0
    make_kwargs: dict[str, Any] = field(default_factory=dict)
    uses_template: bool = False
    demonstrator_discount: float | None = None
    demonstrator_reward: RewardFunction = get_success_signal

    @property
    def evaluation_episode_count(self) -> int:
        """The number of fresh episodes that score a final policy. The tasks with PPO's demos have long episodes."""
        return 36 if self.demonstrator_step_count else 50

    def build_configs(self, *, is_demonstrator: bool = False) -> ConfigPair:
        """Build the configs of PPO on the true reward.

        Args:
            is_demonstrator: Use the settings of the run that generates the demos.

        Returns:
            The main config and the create config.
        """
        env = dict(env_id=self.env_id, library="envpool", make_kwargs=self.make_kwargs)
        policy = None
        if not self.uses_template:
            env, policy = {**env, "collector_env_num": 32}, _POLICY_SETTINGS
        if is_demonstrator:
            discount = self.demonstrator_discount or self.discount
            return templates.ppo(env, self.demonstrator_step_count, policy, discount)
        return templates.ppo(env, self.step_count, policy, self.discount)


def _create_meta_world_task(name: str, step_count: int = 250_000) -> Task:
    make_kwargs = {"max_episode_steps": META_WORLD_TIME_LIMIT}
    return Task(f"MetaWorld/{name}-v3", "scripted", step_count, 0.98, demo_count=20, make_kwargs=make_kwargs)


def _get_spin_speed(obs: dict, rewards: np.ndarray, info: dict) -> np.ndarray:
    """A dense reward for FingerSpin's demonstrator, since PPO learns little from the sparse one in its budget."""
    return -obs["velocity"][:, 2]


TASKS = {
    "mountaincar": Task("MountainCar-v0", "file", 350_000, 0.99, demo_count=20),
    "drawer": _create_meta_world_task("DrawerOpen"),
    "door": _create_meta_world_task("DoorOpen", 300_000),
    "button": _create_meta_world_task("ButtonPress", 150_000),
    "window": _create_meta_world_task("WindowClose"),
    "faucet": _create_meta_world_task("FaucetClose"),
    # These two were selected before a policy was trained on either. Do not tune on them.
    "topdown": _create_meta_world_task("ButtonPressTopdown"),
    "unlock": _create_meta_world_task("DoorUnlock"),
    "doorkey": Task("MiniGrid-DoorKey-6x6-v0", "scripted", 120_000, 0.95, demo_count=10),
    "lander": Task(
        "LunarLander-v2", "trained", 250_000, 0.99, demonstrator_step_count=800_000, demonstrator_discount=0.999
    ),
    "pendulum": Task("Pendulum-v1", "trained", 150_000, 0.95, demonstrator_step_count=200_000),
    "reacher": Task("Reacher-v5", "trained", 200_000, 0.95, demonstrator_step_count=300_000),
    "hopper": Task("Hopper-v5", "trained", 400_000, 0.99, demonstrator_step_count=700_000, uses_template=True),
    "cheetah": Task("HalfCheetah-v5", "trained", 160_000, 0.98, demonstrator_step_count=200_000),
    "spin": Task(
        "FingerSpin-v1",
        "mixed",
        200_000,
        0.98,
        demonstrator_step_count=500_000,
        uses_template=True,
        demonstrator_reward=_get_spin_speed,
    ),
    "catch": Task("BallInCupCatch-v1", "mixed", 150_000, 0.98, demonstrator_step_count=200_000),
}

"""The constants and the tasks of the protocol in docs/results.md."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from operator import attrgetter
from types import ModuleType

from easydict import EasyDict

from benchmarks import arrivals
from ding_trex import Demos, load_demos
from ding_trex.configs import carry, catch, courier, lunarlander, shipped, templates
from ding_trex.configs.carry import demonstrator as carry_demonstrator
from ding_trex.configs.courier.driver import starred_demos
from ding_trex.rollout import Episode

FIRST_SEED = 3000  # hyperparameters are tuned on lower seeds
SEED_COUNT = 3
MAX_DEMO_NORMALISED_RETURN = 0.3  # where an untrained policy has 0 and the baseline has 1

BASELINE_ARM = "baseline"
TREX_ARM = "trex"
PAPER_ARM = "paper"

_LUNAR_LANDER_SOLVED_RETURN = 200  # gym's `reward_threshold`

type ConfigPair = tuple[EasyDict, EasyDict]  # DI-engine's main config and create config


@dataclass(frozen=True)
class Task:
    """An environment with its true-reward config and its source of demos.

    Attributes:
        title: The task's name in the tables.
        make_configs: Builds the true-reward config pair.
        cpu_seconds: The approximate CPU time of one run on an AMD EPYC.
        evaluation_episode_count: The number of fresh episodes that score a final policy.
        make_demos: Maps a seed to ranked demos. With None, the baseline's early checkpoints generate them.
        best_demo_count: The number of highest returns whose mean is reported as the best demo.
        is_success: The success criterion of an episode, if the task has one.
        has_success_flag: Whether the environment reports success in `info["success"]`.
    """

    title: str
    make_configs: Callable[[], ConfigPair]
    cpu_seconds: float
    evaluation_episode_count: int = 24
    make_demos: Callable[[int], Demos] | None = None
    best_demo_count: int = 1
    is_success: Callable[[Episode], bool] | None = None
    has_success_flag: bool = False


def _make_envpool_task(
    env_id: str,
    step_count: int,
    cpu_seconds: float,
    discount: float | None = None,
    episode_count: int = 24,
    is_success: Callable[[Episode], bool] | None = None,
) -> Task:
    make_configs = partial(templates.ppo, dict(env_id=env_id, library="envpool"), step_count, discount=discount)
    suite, _, title = env_id.rpartition("-v")[0].rpartition("/")
    has_flag = suite == "MetaWorld"
    return Task(title, make_configs, cpu_seconds, episode_count, is_success=is_success, has_success_flag=has_flag)


def _make_minatar_task(title: str, game: str) -> Task:
    env = dict(env_id="benchmarks.image_envs:MinAtar-v1", make_kwargs=dict(game=game))
    return Task(f"MinAtar {title}", partial(templates.ppo, env, 250_000, discount=0.99), 55, 96)


def _make_lunar_lander_task(title: str, make_configs: Callable[[], ConfigPair], seconds: float, file_name: str) -> Task:
    make_demos = partial(_load_shipped_demos, f"lunarlander/{file_name}")
    return Task(title, make_configs, seconds, 96, make_demos, is_success=_is_lunar_lander_solved)


def _load_shipped_demos(file_name: str, seed: int) -> Demos:
    return load_demos(shipped(file_name))


def _is_lunar_lander_solved(episode: Episode) -> bool:
    return episode.true_return >= _LUNAR_LANDER_SOLVED_RETURN


def import_parking() -> ModuleType:
    """Return `benchmarks.parking`, which is imported on first use because highway-env is not a dependency."""
    return import_module("benchmarks.parking")


MAIN_TASKS = {
    "cartpole": _make_envpool_task("CartPole-v1", 100_000, cpu_seconds=8, discount=0.99),
    "acrobot": _make_envpool_task(
        "Acrobot-v1", 200_000, cpu_seconds=12, discount=0.99, episode_count=48, is_success=attrgetter("terminated")
    ),
    "pendulum": _make_envpool_task("Pendulum-v1", 300_000, cpu_seconds=48, discount=0.95, episode_count=96),
    "courier": Task("Courier", courier.ppo, 96, 192, make_demos=partial(starred_demos, 80), best_demo_count=8),
    "reacher": _make_envpool_task("Reacher-v5", 400_000, cpu_seconds=74, discount=0.95, episode_count=96),
    "lander": _make_envpool_task(
        "LunarLander-v2", 800_000, cpu_seconds=65, discount=0.999, episode_count=48, is_success=_is_lunar_lander_solved
    ),
    "cheetah": _make_envpool_task("HalfCheetah-v5", 500_000, cpu_seconds=118, discount=0.98),
    "hopper": _make_envpool_task("Hopper-v5", 500_000, cpu_seconds=170, discount=0.99),
    "pusher": _make_envpool_task("Pusher-v5", 600_000, cpu_seconds=160, discount=0.97, episode_count=48),
    "drawer": _make_envpool_task("MetaWorld/DrawerOpen-v3", 300_000, cpu_seconds=160, discount=0.98),
}
# The protocol omits these for their run time. They join the main table if they are run with `--seed-count`.
OPTIONAL_TASKS = {
    "dmreacher": _make_envpool_task("ReacherEasy-v1", 800_000, cpu_seconds=164, discount=0.98, episode_count=48),
    "bipedal": _make_envpool_task("BipedalWalker-v3", 800_000, cpu_seconds=230, discount=0.99),
    "button": _make_envpool_task("MetaWorld/ButtonPress-v3", 300_000, cpu_seconds=175, discount=0.98),
}
# These tasks and budgets were fixed before any policy was trained on them. Do not tune on them.
HELD_OUT_TASKS = {
    "double_pendulum": _make_envpool_task("InvertedDoublePendulum-v5", 200_000, cpu_seconds=50),
    "cartpole_balance": _make_envpool_task("CartpoleBalance-v1", 200_000, cpu_seconds=45),
    "walker_run": _make_envpool_task("WalkerRun-v1", 200_000, cpu_seconds=95),
    "door_close": _make_envpool_task("MetaWorld/DoorClose-v3", 200_000, cpu_seconds=105),
    "plate_slide": _make_envpool_task("MetaWorld/PlateSlide-v3", 200_000, cpu_seconds=105),
}
ARRIVAL_TASKS = {
    "parking": Task("Parking", partial(templates.ppo, dict(env_id=arrivals.PARKING_ID), 200_000), 40, 96),
    "errand": Task("Errand", partial(templates.ppo, dict(env_id=arrivals.ERRAND_ID), 150_000), 13, 96),
}
IMAGE_TASKS = {
    "catch": Task("Catch", catch.ppo, 30, 96, partial(_load_shipped_demos, "catch/demos.npz")),
    "minatar_breakout": _make_minatar_task("Breakout", "breakout"),
    "minatar_space_invaders": _make_minatar_task("Space Invaders", "space_invaders"),
    "minatar_asterix": _make_minatar_task("Asterix", "asterix"),
    "minatar_seaquest": _make_minatar_task("Seaquest", "seaquest"),
}
CORRECTION_TASKS = {
    "carry": Task("Carry", carry.ppo, 25, 192, carry_demonstrator.generate_demos),
    "highway_parking": Task(
        "highway-env's parking",
        lambda: templates.ppo(dict(env_id=import_parking().ENV_ID, library="gymnasium"), 800_000, discount=0.97),
        cpu_seconds=280,
        evaluation_episode_count=192,
        make_demos=lambda seed: import_parking().generate_demos(seed),
        is_success=lambda episode: import_parking().is_parked(episode.observations[-1]),
    ),
}
TASKS = {
    **MAIN_TASKS,
    **OPTIONAL_TASKS,
    **HELD_OUT_TASKS,
    **ARRIVAL_TASKS,
    **IMAGE_TASKS,
    **CORRECTION_TASKS,
    "readme": _make_lunar_lander_task("LunarLander, the README's config", lunarlander.ppo, 100, "demos.npz"),
    "sac": _make_lunar_lander_task("Continuous LunarLander, SAC", lunarlander.sac, 150, "demos_continuous.npz"),
}

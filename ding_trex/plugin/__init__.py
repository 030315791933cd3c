"""The entries in DI-engine's registries, which importing this package adds, and the configs that select them."""

from ding_trex.compat.import_warnings import import_engine_quietly

import_engine_quietly()

from ding_trex.collect import buffers, models  # noqa: E402
from ding_trex.collect.envs import gym_env, manager  # noqa: E402
from ding_trex.compat.gym_numpy import adapt_gym  # noqa: E402
from ding_trex.plugin import collector, entry_points, reward_model  # noqa: E402
from ding_trex.training.active_run import install_exception_hook  # noqa: E402

adapt_gym()
install_exception_hook()
entry_points.install_hooks()

__all__ = ["buffers", "collector", "gym_env", "manager", "models", "reward_model"]

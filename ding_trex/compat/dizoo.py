"""Errors for the parts of DI-engine and dizoo that cannot run on current libraries. Each names its replacement."""

import re
from importlib.util import find_spec

import gym
import gymnasium
from easydict import EasyDict

from ding_trex.errors import TrexError


def require_available_env(main: EasyDict, create: EasyDict) -> None:
    """Check that a config's environment is not one of dizoo's that cannot be built.

    Args:
        main: The `main_config`.
        create: The `create_config`.

    Raises:
        TrexError: The environment needs `mujoco_py`, an Atari id that gym lacks, or gymnasium 0.
    """
    env_type, env_id = create.get("env", {}).get("type"), main.get("env", {}).get("env_id", "")
    if env_type == "mujoco" and (match := re.fullmatch(r"(\w+)-v[23]", env_id)) and not find_spec("mujoco_py"):
        cause, current_id = "mujoco_py, which is not installed", f"{match[1]}-v5"
    elif env_type == "atari" and (match := re.fullmatch(r"(\w+)NoFrameskip-v\d", env_id)) and not _is_gym_id(env_id):
        cause, current_id = "an ale-py that registers its games with gym", f"ALE/{match[1]}-v5"
    elif env_type == "frozen_lake" and not hasattr(gymnasium.Env, "reward_range"):
        cause, current_id = "a gymnasium before 1.0", env_id
    else:
        return
    raise TrexError(
        f"dizoo's {env_id} needs {cause}. For configs on gymnasium's {current_id}, run: "
        f"ding-trex init DIR --env {current_id}"
    )


def diagnose_missing_name(error: BaseException) -> BaseException:
    """Recognise a T-REX pipeline or a policy that `ding` or dizoo's configs name, but DI-engine 0.5.3 lacks.

    Args:
        error: An uncaught error.

    Returns:
        A `TrexError` that names the replacement if `error` has that cause, and otherwise `error`.
    """
    if isinstance(error, KeyError) and error.args == ("sac_discrete_command",):
        return TrexError(
            "DI-engine 0.5.3 has no policy `sac_discrete`. Add this at the end of the config:\n\n"
            "    create_config.policy.type = 'discrete_sac'\n"
            "    model = main_config.policy.model\n"
            "    model.obs_shape = model.pop('agent_obs_shape')\n"
            "    model.pop('global_obs_shape')"
        )
    if not isinstance(error, ImportError):
        return error
    name = ".".join(filter(None, (error.name, error.name_from)))
    if not re.fullmatch(r"ding\.entry\.serial_\w*trex\w*", name):
        return error
    return TrexError(f"DI-engine 0.5.3 has no {name}. Launch the config with `ding -m serial_reward_model`.")


def _is_gym_id(env_id: str) -> bool:
    return env_id in gym.envs.registry

"""Generation of the T-REX config that `ding-trex init --env` writes."""

import json
import re

from ding_trex.configs import templates

_STEP_BUDGET = 500_000
_CONFIG_TEMPLATE = '''"""PPO on a reward that T-REX learns from the ranked episodes in demos.npz."""

import ding_trex
from ding_trex.configs import templates

# For continuous actions, templates.sac takes the same arguments.
baseline = templates.ppo(
    env=dict(env_id={env_id}, library={library}),
    steps={steps:_},
    discount={discount},
)
main_config, create_config = ding_trex.with_trex(*baseline, demos="demos.npz")
main_config.exp_name = {exp_name}

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)
'''


def generate_config_source(env_id: str, library: str | None = None) -> str:
    """Generate a PPO config for an environment, which is created once to validate its id and spaces.

    Args:
        env_id: The environment's id.
        library: "gym", "gymnasium" or "envpool". By default, the first that registers the id.

    Returns:
        The Python source of the config file.

    Raises:
        TrexError: The environment cannot be created, or one of its spaces is unsupported.
    """
    main, _ = templates.ppo(dict(env_id=env_id, library=library), _STEP_BUDGET)
    task_name = re.sub(r".*:|-v\d+$", "", env_id)
    exp_name = re.sub(r"\W+", "_", task_name).lower() + "_trex_ppo"
    strings = dict(env_id=env_id, library=main.env.library, exp_name=exp_name)
    literals = {key: json.dumps(value, ensure_ascii=False) for key, value in strings.items()}
    return _CONFIG_TEMPLATE.format(steps=_STEP_BUDGET, discount=main.policy.collect.discount_factor, **literals)

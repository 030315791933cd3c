"""The baseline: PPO on HalfCheetah's true reward."""

import ding_trex
from ding_trex.configs import halfcheetah

main_config, create_config = halfcheetah.ppo()
main_config.exp_name = "halfcheetah_ppo"

# The policy settings are in ding_trex/configs/halfcheetah/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

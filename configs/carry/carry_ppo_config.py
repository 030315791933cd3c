"""The baseline: PPO on Carry's true reward."""

import ding_trex
from ding_trex.configs import carry

main_config, create_config = carry.ppo()
main_config.exp_name = "carry_ppo"

# The policy settings are in ding_trex/configs/carry/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

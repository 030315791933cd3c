"""The baseline: PPO on Courier's true reward."""

import ding_trex
from ding_trex.configs import courier

main_config, create_config = courier.ppo()
main_config.exp_name = "courier_ppo"

# The policy settings are in ding_trex/configs/courier/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

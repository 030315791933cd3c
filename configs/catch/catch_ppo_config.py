"""The baseline: PPO on Catch's true reward."""

import ding_trex
from ding_trex.configs import catch

main_config, create_config = catch.ppo()
main_config.exp_name = "catch_ppo"

# The policy settings are in ding_trex/configs/catch/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

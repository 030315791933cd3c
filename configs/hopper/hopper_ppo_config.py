"""The baseline: PPO on Hopper's true reward."""

import ding_trex
from ding_trex.configs import hopper

main_config, create_config = hopper.ppo()
main_config.exp_name = "hopper_ppo"

# The policy settings are in ding_trex/configs/hopper/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

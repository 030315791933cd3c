"""The baseline: PPO on MountainCar's true reward."""

import ding_trex
from ding_trex.configs import mountaincar

main_config, create_config = mountaincar.ppo()
main_config.exp_name = "mountaincar_ppo"

# The policy settings are in ding_trex/configs/mountaincar/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

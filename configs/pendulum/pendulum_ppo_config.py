"""The baseline: PPO on Pendulum's true reward."""

import ding_trex
from ding_trex.configs import pendulum

main_config, create_config = pendulum.ppo()
main_config.exp_name = "pendulum_ppo"

# The policy settings are in ding_trex/configs/pendulum/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

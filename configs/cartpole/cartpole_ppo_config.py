"""The baseline: PPO on CartPole's true reward."""

import ding_trex
from ding_trex.configs import cartpole

main_config, create_config = cartpole.ppo()
main_config.exp_name = "cartpole_ppo"

# The policy settings are in ding_trex/configs/cartpole/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

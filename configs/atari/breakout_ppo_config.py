"""The baseline: PPO on Breakout's true reward."""

import ding_trex
from ding_trex.configs import atari

main_config, create_config = atari.ppo("Breakout")
main_config.exp_name = "breakout_ppo"

# The policy settings are in ding_trex/configs/atari/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

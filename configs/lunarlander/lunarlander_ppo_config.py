"""The baseline: PPO on LunarLander's true reward."""

from ding_trex.configs import lunarlander

import ding_trex

main_config, create_config = lunarlander.ppo()
main_config.exp_name = "lunarlander_ppo"

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

"""PPO on LunarLander, on the true reward: the baseline of the config for the paper's method."""

import ding_trex
from ding_trex.configs import lunarlander

main_config, create_config = lunarlander.ppo(steps=200_000, discount=0.99)
main_config.exp_name = "lunarlander_paper_ppo"

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

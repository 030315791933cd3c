"""The baseline: SAC on continuous LunarLander's true reward."""

import ding_trex
from ding_trex.configs import lunarlander

main_config, create_config = lunarlander.sac()
main_config.exp_name = "lunarlander_sac"

# The policy settings are in ding_trex/configs/lunarlander/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

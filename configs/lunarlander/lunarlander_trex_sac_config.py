"""SAC on continuous LunarLander, on a reward that T-REX learns from ranked demonstrations."""

import ding_trex
from ding_trex.configs import lunarlander, shipped

main_config, create_config = ding_trex.with_trex(*lunarlander.sac(), demos=shipped("lunarlander/demos_continuous.npz"))
main_config.exp_name = "lunarlander_trex_sac"

# The policy settings are in ding_trex/configs/lunarlander/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

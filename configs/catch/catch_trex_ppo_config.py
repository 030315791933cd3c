"""PPO on the pixels of Catch, on a reward that T-REX learns from ranked videos of random play."""

import ding_trex
from ding_trex.configs import catch, shipped

main_config, create_config = ding_trex.with_trex(*catch.ppo(), demos=shipped("catch/demos.npz"))
main_config.exp_name = "catch_trex_ppo"

# The policy settings are in ding_trex/configs/catch/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

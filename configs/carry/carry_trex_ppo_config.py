"""PPO on Carry, on a reward that T-REX learns from ranked demonstrations."""

import ding_trex
from ding_trex.configs import carry, shipped

main_config, create_config = ding_trex.with_trex(*carry.ppo(), demos=shipped("carry/demos.npz"))
main_config.exp_name = "carry_trex_ppo"

# The policy settings are in ding_trex/configs/carry/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

"""PPO on CartPole, on a reward that T-REX learns from ranked demonstrations."""

import ding_trex
from ding_trex.configs import cartpole, shipped

main_config, create_config = ding_trex.with_trex(*cartpole.ppo(), demos=shipped("cartpole/demos.npz"))
main_config.exp_name = "cartpole_trex_ppo"

# The policy settings are in ding_trex/configs/cartpole/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

"""PPO on MountainCar, on the progress within ten successful demonstrations that have no ranking."""

import ding_trex
from ding_trex.configs import mountaincar, shipped

main_config, create_config = ding_trex.with_trex(
    *mountaincar.ppo(), demos=shipped("mountaincar/demos.npz"), ranking="expert"
)
main_config.exp_name = "mountaincar_trex_ppo"

# The policy settings are in ding_trex/configs/mountaincar/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

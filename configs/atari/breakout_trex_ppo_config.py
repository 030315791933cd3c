"""PPO on Breakout, on a reward that T-REX learns from ranked videos.

Record the demos first: ding-trex demos breakout_ppo_config.py --env-step 100000 --out breakout_demos.npz
"""

import ding_trex
from ding_trex.configs import atari

SCORE_REGION = (0, 8, 0, 84)  # top, bottom, left and right, in pixels. The reward must not read the score

main_config, create_config = ding_trex.with_trex(
    *atari.ppo("Breakout"), demos="breakout_demos.npz", mask=[SCORE_REGION]
)
main_config.exp_name = "breakout_trex_ppo"

# The policy settings are in ding_trex/configs/atari/__init__.py. To change one, assign to main_config here.

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

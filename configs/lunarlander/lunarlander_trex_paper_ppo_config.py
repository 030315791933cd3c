"""PPO on LunarLander, with the T-REX paper's method: an ensemble of networks that is trained on pairs of snippets."""

import ding_trex
from ding_trex.configs import lunarlander, shipped

main_config, create_config = ding_trex.with_trex(
    *lunarlander.ppo(steps=200_000, discount=0.99),
    demos=shipped("lunarlander/demos.npz"),
    reward_form="state",
    learning_rate=1e-5,
    update_per_collect=20,
    num_trajs=0,
    num_snippets=6000,
    weight_decay=0.01,
)
main_config.exp_name = "lunarlander_trex_paper_ppo"

if __name__ == "__main__":
    ding_trex.launch(main_config, create_config, seed=0)

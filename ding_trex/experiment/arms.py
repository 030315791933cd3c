"""The arms (experimental conditions) of a comparison: T-REX, the true-reward baseline and the controls."""

from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.compat.configs import Configs
from ding_trex.demos import Demos, load_demos, save_demos
from ding_trex.plugin.configs import with_trex, with_true_reward
from ding_trex.reward.model import Reward

TREX = "trex"
BASELINE = "baseline"
LABELS = {
    TREX: "T-REX",
    BASELINE: "True-reward baseline",
    "state_form": "Paper's state form",
    "random_ranking": "Random ranking",
    "constant_plus": "Constant +1",
    "constant_minus": "Constant -1",
}
CONTROLS = tuple(arm for arm in LABELS if arm not in (TREX, BASELINE))

# The paths of a job's inputs, relative to its directory.
DEMOS_FILE = "demos.npz"
SHUFFLED_DEMOS_FILE = "shuffled.npz"
PRETRAINED_DIRECTORY = "pretrained"
TERMS_FILE = "terms.toml"


def get_label(arm: str) -> str:
    """Return the name under which a report shows an arm.

    Args:
        arm: A key of `LABELS`, or the name that a report gave to an additional config.

    Returns:
        The arm's entry in `LABELS`, or else `arm` itself.
    """
    return LABELS.get(arm, arm)


def build_arm_configs(arm: str, configs: Configs, seed: int) -> Configs:
    """Derive an arm's configs, and write the inputs that only this arm needs.

    The working directory must be the job's directory.

    Args:
        arm: A key of `LABELS`.
        configs: The user's T-REX configs, which are not modified.
        seed: The seed of the `random_ranking` arm's permutation.

    Returns:
        Configs that differ from `configs` only in the source of the reward.
    """
    if arm == BASELINE:
        return with_true_reward(*configs)
    options: dict[str, Any] = {"demos": DEMOS_FILE, "ranking": None, "pretrained": None}
    if Path(TERMS_FILE).exists():
        options["terms"] = TERMS_FILE
    if arm == TREX:
        inputs = {"demos": DEMOS_FILE, "pretrained": PRETRAINED_DIRECTORY}
        options |= {key: path if Path(path).exists() else None for key, path in inputs.items()}
    else:
        # A control must train even if its reward's accuracy is at chance level.
        options |= {"judge": None, "allow_chance": True, **_prepare_control(arm, seed)}
    return with_trex(*configs, **options)


def shuffle_ranking(demos: Demos, seed: int) -> Demos:
    """Assign the ranking to a random permutation of the episodes.

    Args:
        demos: Ranked demos.
        seed: The seed of the permutation.

    Returns:
        The same episodes, with a ranking that is independent of their observations.

    Raises:
        TrexError: `demos` has no ranking.
    """
    permutation = np.random.default_rng(seed).permutation(len(demos))
    return demos.replace(ranking=demos.require_ranking().select(permutation))


def _prepare_control(arm: str, seed: int) -> dict[str, Any]:
    """Write a control's input if it is missing, and return the `reward_model` keys that define the control."""
    if arm == "state_form":
        return {"reward_form": "state", "terms": []}
    if arm == "random_ranking":
        if not Path(SHUFFLED_DEMOS_FILE).exists():
            save_demos(shuffle_ranking(load_demos(DEMOS_FILE), seed), SHUFFLED_DEMOS_FILE)
        return {"demos": SHUFFLED_DEMOS_FILE}
    if not Path(arm).exists():
        Reward.from_constant(load_demos(DEMOS_FILE), 1 if arm == "constant_plus" else -1).save(arm)
    return {"demos": None, "pretrained": arm, "reward_form": "auto", "terms": []}

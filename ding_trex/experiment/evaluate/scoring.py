"""Scoring of a run's final policy, by the true return or by the user's scoring function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex import runs
from ding_trex.callable_import import format_exception_location, import_callable
from ding_trex.errors import TrexError
from ding_trex.rollout import Episode
from ding_trex.training.final_evaluation import compute_mean_interval
from ding_trex.training.rollout_runner import RolloutRunner

SCORER_HINT = "To score episodes with your own function, add --score MODULE:FUNCTION."


@dataclass(frozen=True)
class Scorer:
    """A user's scoring function, whose results are validated.

    Attributes:
        name: The function's import path, as `MODULE:FUNCTION`.
        function: Maps an episode to one finite number. Higher is better.
    """

    name: str
    function: Callable[[Episode], Any]

    @classmethod
    def from_import_path(cls, name: str) -> "Scorer":
        """Import a scoring function. The module may be in the working directory.

        Args:
            name: The import path, as `MODULE:FUNCTION`.

        Returns:
            A scorer that calls the function.

        Raises:
            TrexError: The function cannot be imported.
        """
        return cls(name, import_callable(name, Path.cwd()))

    def __call__(self, episode: Episode) -> float:
        """Score an episode.

        Args:
            episode: A policy's episode or a demonstration.

        Returns:
            The function's result.

        Raises:
            TrexError: The function raised an exception, or did not return one finite number.
        """
        try:
            score = np.asarray(self.function(episode))
        except Exception as error:
            raise TrexError(
                f"the scoring function {self.name} failed ({format_exception_location(error)}). "
                "It must take an episode and return one number."
            ) from error
        if not (score.size == 1 and score.dtype.kind in "biuf" and np.isfinite(score).all()):
            raise TrexError(
                f"the scoring function {self.name} returned {score!s:.60}. It must return one finite number."
            )
        return float(score.item())


def evaluate_run(run: Path, episode_count: int = 100, seed: int = 0, scorer: Scorer | None = None) -> dict[str, Any]:
    """Score a run's final policy on distinct episodes that were not used in training.

    Args:
        run: The directory of a finished run.
        episode_count: The number of evaluation episodes.
        seed: The seed from which the episodes' environment seeds are sampled.
        scorer: Replaces the true return as an episode's score.

    Returns:
        The statistics that `compute_episode_statistics` describes.

    Raises:
        TrexError: `run` is not a finished run, or `scorer` failed.
    """
    episodes = RolloutRunner.from_run(run, seed).run(episode_count)
    return compute_episode_statistics(episodes, runs.read_progress(run), scorer)


def compute_episode_statistics(
    episodes: Sequence[Episode], learning_curve: Sequence[dict[str, float]] = (), scorer: Scorer | None = None
) -> dict[str, Any]:
    """Compute the mean of the episodes' scores, its confidence interval and the standard deviation.

    Args:
        episodes: At least one episode.
        learning_curve: The run's progress records. If every return is 0, they distinguish a sparse reward from an
            environment that has no reward.
        scorer: Replaces the true return as an episode's score.

    Returns:
        `episodes` (the count), `scored_by` (the scorer's name or None), `mean_length` in steps, and `mean_return`,
        `mean_return_interval`, `std_return` and `returns`. The last four are None if there is neither a scorer nor a
        true reward.

    Raises:
        TrexError: `scorer` failed.
    """
    returns = [scorer(episode) if scorer else episode.true_return for episode in episodes]
    has_scores = scorer is not None or runs.has_true_reward(list(learning_curve), float(np.abs(returns).mean()))
    return {
        "episodes": len(episodes),
        "scored_by": scorer.name if scorer else None,
        "mean_return": float(np.mean(returns)) if has_scores else None,
        "mean_return_interval": compute_mean_interval(returns) if has_scores else None,
        "std_return": float(np.std(returns)) if has_scores else None,
        "mean_length": float(np.mean([episode.steps for episode in episodes])),
        "returns": returns if has_scores else None,
    }


def format_interval(interval: Sequence[float]) -> str:
    """Format a confidence interval of scores.

    Args:
        interval: The lower and the upper bound.

    Returns:
        Both bounds, in square brackets.
    """
    return f"[{format_score(interval[0])}, {format_score(interval[1])}]"


def format_score(score: float) -> str:
    """Format a score with a precision that suits its magnitude.

    Args:
        score: A return, or a scoring function's result.

    Returns:
        The score with three decimals below a magnitude of 1, two below 10, and otherwise one.
    """
    if abs(score) >= 10:
        return f"{score:.1f}"
    if abs(score) >= 1:
        return f"{score:.2f}"
    return f"{score:.3f}"


def format_episode_statistics(statistics: dict[str, Any]) -> str:
    """Format an evaluation for the terminal.

    Args:
        statistics: The result of `compute_episode_statistics`.

    Returns:
        One line with the mean score and its interval or, if there are no scores, the mean episode length.
    """
    episode_count = statistics["episodes"]
    if statistics["returns"] is None:
        length = f"mean length {statistics['mean_length']:.1f}, {episode_count} episodes"
        return f"{length}. The environment gives no true reward. {SCORER_HINT}"
    mean = f"mean {statistics['scored_by'] or 'return'} {format_score(statistics['mean_return'])}"
    if statistics["mean_return_interval"] is None:
        return f"{mean}, 1 episode"
    interval, std = format_interval(statistics["mean_return_interval"]), format_score(statistics["std_return"])
    return f"{mean} (95% interval {interval}, standard deviation {std}), {episode_count} episodes"

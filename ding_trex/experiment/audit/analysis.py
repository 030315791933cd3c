"""The audit of rewards against a ranking. Its result is the document that `ding-trex audit --json` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ding_trex.demos import Demos, PairRanking, ScoreRanking
from ding_trex.demos.ranking import RankingSource
from ding_trex.errors import add_error_context
from ding_trex.experiment.audit.concordance import Concordance, compute_concordance, list_better_episodes
from ding_trex.experiment.audit.steps import SumOfSquares, iterate_steps
from ding_trex.experiment.audit.tables import get_episode_labels
from ding_trex.experiment.audit.training_overlap import detect_training_overlap
from ding_trex.reward.formatting import label_rows
from ding_trex.reward.model import Reward

_RELATIVE_ROUNDING_ERROR = 1e-12  # of a float64 sum, as a fraction of the sum of its absolute summands

Document = dict[str, Any]


@dataclass(frozen=True)
class _Predictions:
    """One reward's values on the audited episodes."""

    step_rewards: np.ndarray  # (steps,)
    term_returns: np.ndarray  # (episodes, rows)
    term_labels: list[str]
    returns: np.ndarray  # (episodes,). Returns that differ only by rounding error are equal
    rounding_error: float
    squares: SumOfSquares


def audit_rewards(rewards: Mapping[str, Reward], demos: Demos, disagreement_count: int) -> Document:
    """Compare rewards with a ranking, and with each other.

    Args:
        rewards: The rewards, by the names under which to report them.
        demos: Ranked episodes.
        disagreement_count: The maximum number of misranked episodes to list for each reward.

    Returns:
        JSON values under `episodes`, `steps`, `preferences`, `rewards` and `agreement`. An undefined statistic is None.

    Raises:
        TrexError: The episodes are unranked or all tied, or do not match a reward's observations.
    """
    ranking = demos.require_ranking()
    predictions, results = {}, []
    for name, reward in rewards.items():
        with add_error_context(name):
            predictions[name] = _compute_predictions(reward, demos)
            overlap = asdict(detect_training_overlap(reward, demos))
        result = _compare_with_ranking(predictions[name], demos, ranking.sources, disagreement_count)
        results.append({"name": name, "training_overlap": overlap, **result})
    return {
        "episodes": len(demos),
        "steps": int(demos.steps.sum()),
        "preferences": ranking.pair_count,
        "rewards": results,
        "agreement": [
            {"rewards": [first, second], **_compare_rewards(predictions[first], predictions[second])}
            for first, second in combinations(rewards, 2)
        ],
    }


def _compute_predictions(reward: Reward, demos: Demos) -> _Predictions:
    # As in a fit and in `Reward.score`, an episode ends at its last recorded observation.
    demos = demos.replace(final_observations=demos.lengths > 1)
    term_returns, magnitudes = np.zeros((len(demos), len(reward.rows))), np.zeros(len(demos))
    step_rewards, squares = [], SumOfSquares()
    for chunk in iterate_steps(reward, demos):
        episodes, first_indices = np.unique(chunk.episode_indices, return_index=True)
        term_returns[episodes] += np.add.reduceat(chunk.contributions, first_indices, axis=1).T
        magnitudes[episodes] += np.add.reduceat(np.abs(chunk.contributions).sum(axis=0), first_indices)
        step_rewards.append(chunk.rewards)
        squares.add_chunk(chunk)
    rounding_error = _RELATIVE_ROUNDING_ERROR * magnitudes.max()
    returns = _merge_close_values(term_returns.sum(axis=1), rounding_error)
    labels = label_rows(reward.rows)
    return _Predictions(np.concatenate(step_rewards), term_returns, labels, returns, rounding_error, squares)


def _merge_close_values(values: np.ndarray, tolerance: float) -> np.ndarray:
    """Replace each value by the lowest of its cluster, in which sorted neighbours differ by at most `tolerance`."""
    sorted_values = np.sort(values)
    cluster_minima = sorted_values[np.diff(sorted_values, prepend=-np.inf) > tolerance]
    return cluster_minima[np.searchsorted(cluster_minima, values, side="right") - 1]


def _compare_with_ranking(
    predictions: _Predictions, demos: Demos, sources: Sequence[RankingSource], disagreement_count: int
) -> Document:
    returns = predictions.returns
    concordance = compute_concordance(returns, sources)
    error_counts = concordance.overrated_counts + concordance.underrated_counts
    order = np.lexsort([concordance.episode_preference_counts, -error_counts])
    worst_episodes = order[error_counts[order] > 0][:disagreement_count].tolist()
    true_return_statistics = None
    if demos.returns is not None:
        true_return_statistics = _summarise_concordance(compute_concordance(returns, [ScoreRanking(demos.returns)]))
        true_return_statistics["pearson"] = _compute_correlation(returns, demos.returns)
    return {
        **_summarise_concordance(concordance),
        "sources": [
            {
                "source": source.source,
                "kind": "labels" if isinstance(source, PairRanking) else "scores",
                **_summarise_concordance(compute_concordance(returns, [source]) if sources[1:] else concordance),
            }
            for source in sources
        ],
        "true_return": true_return_statistics,
        "terminal_steps": predictions.squares.terminal_step_count,
        "terminal_fraction_of_squares": predictions.squares.terminal_fraction,
        "disagreements": [
            _attribute_disagreement(episode, predictions, demos, sources, concordance) for episode in worst_episodes
        ],
        "predicted_returns": returns.tolist(),
    }


def _summarise_concordance(concordance: Concordance) -> Document:
    return {"tau_b": concordance.tau_b, "accuracy": concordance.accuracy, "preferences": concordance.preference_count}


def _attribute_disagreement(
    episode: int, predictions: _Predictions, demos: Demos, sources: Sequence[RankingSource], concordance: Concordance
) -> Document:
    """Split by term the mean difference in return between an episode and those that it is misordered with."""
    overrated_count, underrated_count = concordance.overrated_counts[episode], concordance.underrated_counts[episode]
    sign = 1 if overrated_count >= underrated_count else -1
    returns = predictions.returns
    others = list_better_episodes(episode, sources, reverse=sign < 0)
    others = others[sign * (returns[episode] - returns[others]) >= 0]
    margins = (predictions.term_returns[episode] - predictions.term_returns[others]).mean(axis=0)
    margins[np.abs(margins) <= predictions.rounding_error] = 0
    return {
        "episode": get_episode_labels(demos).item(episode),
        "index": episode,
        "direction": "overrated" if sign > 0 else "underrated",
        "errors": int(overrated_count + underrated_count),
        "preferences": int(concordance.episode_preference_counts[episode]),
        "predicted_return": float(returns[episode]),
        "true_return": None if demos.returns is None else float(demos.returns[episode]),
        "margin": float(margins.sum()),
        "terms": {predictions.term_labels[row]: float(margins[row]) for row in np.argsort(-sign * margins)},
    }


def _compare_rewards(first: _Predictions, second: _Predictions) -> Document:
    return {
        "tau_b": compute_concordance(first.returns, [ScoreRanking(second.returns)]).tau_b,
        "step_pearson": _compute_correlation(first.step_rewards, second.step_rewards),
    }


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return Pearson's r, or None if either array is constant."""
    if any(np.ptp(values) <= _RELATIVE_ROUNDING_ERROR * np.abs(values).max() for values in (first, second)):
        return None
    return float(np.corrcoef(first, second)[0, 1])

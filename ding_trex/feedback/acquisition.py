"""Query selection by mutual information (Bayesian active learning by disagreement, BALD).

Labels follow a Bradley-Terry model with label noise rate e. For episode scores s, the label y of a pair (a, b) has

    p(s) = P(y = 1 | s) = e + (1 - 2e) sigmoid(s[b] - s[a]).

With H the binary entropy and E the mean over posterior samples of s, the mutual information of y and s is

    I(a, b) = H(E[p(s)]) - E[H(p(s))].

The next query maximises I(a, b) / (1 + reuse_penalty * (n[a] + n[b])), where n counts an episode's earlier queries.

The model predicts such a label with a probability near 1/2, so it adds little evidence that the judge is not flipping
coins. While the fit is not significant, some queries maximise that evidence, log 2 - H(E[p(s)]), in place of I.

Between refits, each label updates the samples by moment matching (assumed density filtering). Weighting the samples
by the likelihood p^y (1 - p)^(1 - y) gives the posterior mean m' and standard deviation v' of the margin
d = s[b] - s[a], which had m and v before. Every score then follows by linear regression on the margin:

    d' = m' + (d - m) v' / v,    s' = s + (d' - d) Cov(d, s) / Var(d).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr, expit

from ding_trex.feedback.config import DEFAULT_FEEDBACK_CONFIG, FeedbackConfig
from ding_trex.feedback.preference_log import PreferenceLabel

_MIN_MARGIN_STD = 1e-9  # log-odds. A margin with less variation is treated as known
_INFORMATION_FLOOR = 1e-6  # nats. Among uninformative pairs, it makes the reuse penalty break the tie


@dataclass(frozen=True, eq=False)
class ScorePosterior:
    """The posterior distribution of the episodes' scores, represented by samples.

    Attributes:
        samples: Scores in log-odds, of shape (samples, episodes).
        config: The label noise rate and the reuse penalty.
    """

    samples: np.ndarray
    config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG
    is_significant: bool = True
    """Whether the fit has passed the significance test. Until then, some queries are validation queries."""

    def predict_preferences(self, pairs: np.ndarray) -> np.ndarray:
        """Compute, under each sample, the probability that the judge prefers each pair's second episode.

        Args:
            pairs: Episode indices, of shape (pairs, 2).

        Returns:
            Probabilities, of shape (samples, pairs).
        """
        noise_rate = self.config.label_noise_rate
        return noise_rate + (1 - 2 * noise_rate) * expit(self._compute_margins(pairs))

    def compute_mutual_information(self, pairs: np.ndarray) -> np.ndarray:
        """Compute the mutual information between each pair's label and the scores.

        Args:
            pairs: Episode indices, of shape (pairs, 2).

        Returns:
            One value in nats for each pair.
        """
        probabilities = self.predict_preferences(pairs)
        marginal_entropy = _compute_binary_entropy(probabilities.mean(axis=0))
        conditional_entropy = _compute_binary_entropy(probabilities).mean(axis=0)
        return marginal_entropy - conditional_entropy

    def condition_on(self, label: PreferenceLabel) -> "ScorePosterior":
        """Approximate the posterior after one more label by moment matching, without a refit.

        Args:
            label: A label that the samples do not reflect yet.

        Returns:
            The updated posterior, or this one if the pair was skipped or its margin has no variance.
        """
        pair = np.array([label.pair])
        margins = self._compute_margins(pair)[:, 0]
        if label.outcome is None or margins.std() < _MIN_MARGIN_STD:
            return self
        probabilities = self.predict_preferences(pair)[:, 0]
        likelihoods = probabilities**label.outcome * (1 - probabilities) ** (1 - label.outcome)
        updated_mean = np.average(margins, weights=likelihoods)
        updated_std = np.average((margins - updated_mean) ** 2, weights=likelihoods) ** 0.5
        centred_margins = margins - margins.mean()
        updated_margins = updated_mean + centred_margins * updated_std / margins.std()
        regression_slopes = centred_margins @ self.samples / (centred_margins @ centred_margins)
        return replace(self, samples=self.samples + np.outer(updated_margins - margins, regression_slopes))

    def _compute_margins(self, pairs: np.ndarray) -> np.ndarray:
        return self.samples[:, pairs[:, 1]] - self.samples[:, pairs[:, 0]]


def sample_candidate_pairs(
    new_indices: range,
    pool_indices: range,
    labels: Sequence[PreferenceLabel],
    rng: np.random.Generator,
    config: FeedbackConfig = DEFAULT_FEEDBACK_CONFIG,
) -> np.ndarray:
    """Sample unqueried pairs of a new episode and an episode of the pool, without replacement.

    Args:
        new_indices: The episodes of which each pair has at least one. They are the end of `pool_indices`.
        pool_indices: All episodes that may be compared.
        labels: The labels so far, skips included. Their pairs are excluded.
        rng: The source of randomness.
        config: The limit on the number of pairs.

    Returns:
        At most `config.max_candidate_pairs` pairs of episode indices, of shape (pairs, 2), in random order and with
        the larger index first. A small pool yields all of its unqueried pairs.
    """
    cell_count = len(new_indices) * len(pool_indices)
    # Up to half of the new-by-pool grid mirrors the other half, so twice the required number of cells is sampled.
    sample_size = min(cell_count, 2 * (config.max_candidate_pairs + len(labels)))
    rows, columns = np.divmod(rng.choice(cell_count, sample_size, replace=False), len(pool_indices))
    pairs = np.column_stack([new_indices.start + rows, pool_indices.start + columns])
    distinct_pairs = pairs[pairs[:, 0] > pairs[:, 1]].tolist()
    queried_pairs = {frozenset(label.pair) for label in labels}
    candidates = [pair for pair in distinct_pairs if frozenset(pair) not in queried_pairs]
    return np.array(candidates[: config.max_candidate_pairs], dtype=int).reshape(-1, 2)


def select_query_pair(posterior: ScorePosterior, pairs: np.ndarray, labels: Sequence[PreferenceLabel]) -> np.ndarray:
    """Select the pair with the highest acquisition score.

    Args:
        posterior: The scores' posterior given `labels`. Its config sets the reuse penalty.
        pairs: At least one candidate pair of episode indices, of shape (pairs, 2).
        labels: The labels so far, from which each episode's earlier queries are counted.

    Returns:
        One row of `pairs`.
    """
    queried_indices = [index for label in labels for index in label.pair]
    query_counts = np.bincount(queried_indices, minlength=posterior.samples.shape[1])
    config = posterior.config
    reuse_divisors = 1 + config.reuse_penalty * query_counts[pairs].sum(axis=1)
    is_due = len(labels) >= config.first_validation_query and len(labels) % config.validation_query_interval == 0
    if is_due and not posterior.is_significant:
        information = np.log(2) - _compute_binary_entropy(posterior.predict_preferences(pairs).mean(axis=0))
    else:
        information = posterior.compute_mutual_information(pairs)
    acquisition_scores = (information + _INFORMATION_FLOOR) / reuse_divisors
    return pairs[acquisition_scores.argmax()]


def _compute_binary_entropy(probabilities: np.ndarray) -> np.ndarray:
    return entr(probabilities) + entr(1 - probabilities)

"""The treatment of features that describe a step, such as the counts of events in images.

They enter a reward only linearly.
"""

from dataclasses import replace
from functools import partial

from ding_trex.learning.config import EstimatorConfig
from ding_trex.learning.terms.estimator import BayesianTermEstimator
from ding_trex.learning.terms.feature_statistics import FeatureStatistics
from ding_trex.learning.terms.selection import TermFilter
from ding_trex.learning.terms.term_library import TermLibrary
from ding_trex.reward.basis import LINEAR
from ding_trex.reward.feature_map import FeatureMap
from ding_trex.reward.term_types import STEP, TERMINAL
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions


def restrict_estimator(estimator: BayesianTermEstimator, feature_map: FeatureMap) -> BayesianTermEstimator:
    """Allow step features only in linear step terms. They have no value at `obs`, and are not coordinates.

    Args:
        estimator: The estimator for the other features.
        feature_map: Gives the step features, and the cumulative features, which no terminal term may read.

    Returns:
        A copy with a narrower library.
    """
    step_features = feature_map.step_features

    def create_library(transitions: Transitions, statistics: FeatureStatistics, config: EstimatorConfig) -> TermLibrary:
        statistics.non_binary = [feature for feature in statistics.non_binary if feature not in step_features]
        statistics.step_features = [feature for feature in sorted(step_features) if statistics.is_usable[feature]]
        return estimator.library_factory(transitions, statistics, config)

    term_filter = partial(_is_allowed_term, estimator.term_filter, feature_map)
    return replace(estimator, term_filter=term_filter, library_factory=create_library)


def _is_allowed_term(term_filter: TermFilter | None, feature_map: FeatureMap, term: Term) -> bool:
    if term.type is TERMINAL and not feature_map.cumulative_features.isdisjoint(term.features):
        return False
    is_linear = term.type is STEP and term.basis is LINEAR
    reads_no_step = feature_map.step_features.isdisjoint(term.features)
    return (is_linear or reads_no_step) and (term_filter is None or term_filter(term))

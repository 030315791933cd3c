"""The user's terms, as regressors that are in every model.

Each term without a weight is one regressor. All terms with a weight are summed into one more, whose coefficient relates
the user's units to the ranking's log-odds. These regressors are not centred, and no heuristic changes them.
"""

from collections.abc import Sequence

import numpy as np

from ding_trex.errors import TrexError, add_error_context
from ding_trex.reward.basis import BasisFunction
from ding_trex.reward.expressions import abbreviate_expression
from ding_trex.reward.feature_map import FeatureMap
from ding_trex.reward.formula import Formula, FormulaTerm
from ding_trex.reward.inputs import AffineInput, Inputs
from ding_trex.reward.term_file import TermSpec
from ding_trex.reward.term_types import TermEvaluator, TermFunction, TermType, get_term_type
from ding_trex.reward.terms import Term
from ding_trex.reward.transitions import Transitions

_MAX_ESTIMATED_TERMS = 200


class _GivenBasis(BasisFunction):
    """f = 1. The term's `_FormulaType` supplies the values."""

    name = "given"
    has_centre = False
    is_given = True

    def __init__(self, *, is_non_negative: bool) -> None:
        self.has_non_negative_weight = is_non_negative

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        return np.ones_like(sums)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        return 1, "1"


class _FormulaType(TermType):
    """Multiplies the basis function by the rewards of a formula, whose terms may have several types."""

    name = "given"

    def __init__(self, formula: Formula) -> None:
        self._formula = formula

    def add_rewards(
        self, rewards: np.ndarray, function: TermFunction, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray
    ) -> None:
        rewards += function(obs, next_obs) * self._formula.evaluate(obs, next_obs, terminated)

    def sum_over_episodes(self, terms: TermEvaluator, transitions: Transitions, stride: int) -> np.ndarray:
        return _sum_over_episodes(self._formula, transitions)[None]


class GivenTerms:
    """The validated value of the `terms` key.

    Args:
        specs: The user's terms. One with a weight of 0 is omitted.
        feature_map: The features that they may read.
        transitions: The demos' features.

    Attributes:
        fixed: The terms that have a weight.
        fixed_regressor: Their sum, or None if there are none or the sum is equal in all episodes.
        estimated: The term of each other regressor. Its weight is -1 if the sign is negative, and otherwise 1.
        notes: A message for each term whose weight the demos cannot determine.

    Raises:
        TrexError: An expression is invalid, or undefined on a step of the demos.
    """

    def __init__(self, specs: Sequence[TermSpec], feature_map: FeatureMap, transitions: Transitions) -> None:
        self._names, self._transitions = feature_map.names, transitions
        self.estimated: dict[Term, FormulaTerm] = {}
        self.notes: list[str] = []
        terms = [FormulaTerm(get_term_type(spec.type), spec.expression, _get_initial_weight(spec)) for spec in specs]
        with add_error_context("`terms`"):
            _validate_terms(specs, terms, feature_map)
            self.fixed = [term for term, spec in zip(terms, specs, strict=True) if spec.weight]
            self.fixed_regressor = self._create_regressor(self.fixed, is_non_negative=True) if self.fixed else None
            for number, (term, spec) in enumerate(zip(terms, specs, strict=True), 1):
                if spec.weight is not None:
                    continue
                if regressor := self._create_regressor([term], is_non_negative=spec.sign is not None):
                    self.estimated[regressor] = term
                else:
                    self.notes.append(
                        f"term {number}, {abbreviate_expression(term.expression)}, has the same sum in every episode, "
                        "so its weight cannot be estimated and is 0. Give it a `weight`"
                    )

    @property
    def regressors(self) -> tuple[Term, ...]:
        """The terms that every model must contain."""
        return (*filter(None, [self.fixed_regressor]), *self.estimated)

    def _create_regressor(self, terms: Sequence[FormulaTerm], *, is_non_negative: bool) -> Term | None:
        formula = Formula(terms, self._names)
        sums = _sum_over_episodes(formula, self._transitions)
        if sums.std() <= self._transitions.resolution * np.abs(sums).max() + 1e-20:
            return None
        inputs = tuple(map(AffineInput, sorted(formula.features) or [0]))  # a term without inputs is a constant
        return Term(_FormulaType(formula), _GivenBasis(is_non_negative=is_non_negative), inputs)


def _get_initial_weight(spec: TermSpec) -> float:
    return spec.weight if spec.weight is not None else -1.0 if spec.sign == "negative" else 1.0


def _validate_terms(specs: Sequence[TermSpec], terms: Sequence[FormulaTerm], feature_map: FeatureMap) -> None:
    if terms and feature_map.feature_layout.kind == "image":
        raise TrexError("an image has no named features for a term to read. Set `features`.")
    if sum(spec.weight is None for spec in specs) > _MAX_ESTIMATED_TERMS:
        raise TrexError(f"at most {_MAX_ESTIMATED_TERMS} weights can be estimated. Give the other terms a `weight`.")
    if misused := Formula(terms, feature_map.names).previous_features & feature_map.step_features:
        name = feature_map.names[min(misused)]
        raise TrexError(f"{name!r} describes a step, so it has no difference. Use it in a step or terminal term.")


def _sum_over_episodes(formula: Formula, transitions: Transitions) -> np.ndarray:
    return transitions.sum_by_episode(lambda steps: formula.evaluate(*transitions[steps])[0])

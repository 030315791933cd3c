"""The formula component, r = sum_k weight_k * term_k, in which each term is a type and an expression."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import numpy as np

from ding_trex.errors import TrexError, add_error_context
from ding_trex.reward.expressions import Node, Program, abbreviate_expression, parse_expression
from ding_trex.reward.term_types import POTENTIAL, STEP, TermType, get_term_type

Origin = Literal["learned", "given", "heuristic"]
CONSTANT_EXPRESSION = "1"
DEVIATIONS_KEY = "formula.deviations"


@dataclasses.dataclass(frozen=True)
class FormulaTerm:
    """One weighted term. The fields' names are stored.

    Attributes:
        type: How the expression becomes a reward.
        expression: Text in the expression language.
        weight: The mean weight over the ensemble. It is 0 for a term that only makes the members differ.
        origin: Whether the search selected it, the user gave it, or a heuristic added or changed it.
        inclusion_probability: The posterior probability of a term of its group, if that is known.
        importance: Its part of the variation of the demos' predicted returns, from 0 to 1, if that is known.
            The first term of a group holds the importance of the whole group.
        group: An index that near-duplicate terms share, or None for a term on its own.
    """

    type: TermType
    expression: str
    weight: float
    origin: Origin = "given"
    inclusion_probability: float | None = None
    importance: float | None = None
    group: int | None = None

    @property
    def is_constant(self) -> bool:
        """Whether the expression is 1."""
        return self.expression == CONSTANT_EXPRESSION


class Formula:
    """A `RewardComponent` that is a weighted sum of expressions, evaluated in float64.

    Args:
        terms: The terms.
        feature_names: The name of each feature.
        deviations: (members, terms): each member's weights minus the mean. By default there is one member.
        control_cost_importance: The relative importance of the squared-difference penalties, from 0 to 1.

    Raises:
        TrexError: An expression is invalid. The message gives its number, counted from 1.
    """

    module = None

    def __init__(
        self,
        terms: Sequence[FormulaTerm],
        feature_names: Sequence[str],
        deviations: np.ndarray | None = None,
        control_cost_importance: float = 0.0,
    ) -> None:
        self.terms, self.feature_names = tuple(terms), tuple(feature_names)
        self.deviations = np.zeros((1, len(terms))) if deviations is None else deviations
        self.control_cost_importance = control_cost_importance
        self.weights = np.array([term.weight for term in terms], float)
        self._member_weights = self.weights + self.deviations
        nodes = self._parse_terms()
        self._programs = {}
        for term_type in dict.fromkeys(term.type for term in terms):
            indices = [index for index, term in enumerate(terms) if term.type is term_type]
            self._programs[term_type] = np.array(indices), Program([nodes[index] for index in indices])

    @classmethod
    def create_empty(cls, member_count: int, feature_names: Sequence[str]) -> "Formula":
        """Create the formula that is 0 everywhere.

        Args:
            member_count: The size of the ensemble.
            feature_names: The name of each feature.

        Returns:
            A formula without terms.
        """
        return cls((), feature_names, np.zeros((member_count, 0)))

    @classmethod
    def from_state(cls, manifest: dict[str, Any], arrays: dict[str, np.ndarray], names: Sequence[str]) -> "Formula":
        """Restore a formula.

        Args:
            manifest: A reward's manifest, with the entries from `get_state`.
            arrays: A reward's arrays.
            names: The name of each feature.

        Returns:
            The formula.
        """
        terms = [FormulaTerm(**{**fields, "type": get_term_type(fields["type"])}) for fields in manifest["terms"]]
        return cls(terms, names, arrays[DEVIATIONS_KEY], float(manifest["control_cost_importance"]))

    @property
    def member_count(self) -> int:
        """The size of the ensemble."""
        return len(self.deviations)

    @property
    def uses_termination(self) -> bool:
        """Whether any term type depends on `terminated`."""
        return any(term_type.uses_termination for term_type in self._programs)

    @property
    def uses_previous_observation(self) -> bool:
        """Whether any term may depend on `obs`."""
        return self.uses_termination or bool(self.previous_features)

    @property
    def features(self) -> set[int]:
        """The indices of the features that any term reads."""
        return {feature.column for _, program in self._programs.values() for feature in program.features}

    @property
    def previous_features(self) -> set[int]:
        """The indices of the features that any term reads from `obs`."""
        return {
            feature.column
            for term_type, (_, program) in self._programs.items()
            for feature in program.features
            if feature.is_previous or term_type is POTENTIAL
        }

    def evaluate(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Compute each member's rewards, (members, steps)."""
        return self._member_weights @ self.evaluate_terms(obs, next_obs, terminated)

    def evaluate_terms(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Compute each term's reward for a weight of 1.

        Args:
            obs: (steps, features).
            next_obs: (steps, features).
            terminated: (steps,), boolean.

        Returns:
            (terms, steps), float64.

        Raises:
            TrexError: An expression is undefined or infinite on a step whose features are finite.
        """
        values = np.empty((len(self.terms), len(obs)))
        with np.errstate(invalid="ignore"):
            for term_type, (indices, program) in self._programs.items():
                rewards = np.zeros((len(indices), len(obs)))
                term_type.add_rewards(rewards, program, obs, next_obs, terminated)
                values[indices] = rewards
        if not np.isfinite(values).all():
            self._require_defined_terms(values, obs, next_obs)
        return values

    def rescale(self, scale: float, offset: float) -> "Formula":
        """Fold an affine transform into the mean weights.

        Args:
            scale: The factor on every weight.
            offset: The amount to add to the step constant, which is created if there is none.

        Returns:
            A formula with one member, and only the terms whose weight is not 0. Equal terms of a group are merged.
        """
        merged: dict[Hashable, FormulaTerm] = {}
        for index, term in enumerate(self.terms):
            key = index if term.group is None else (term.group, term.expression)
            first = merged.get(key, dataclasses.replace(term, weight=0.0))
            merged[key] = dataclasses.replace(first, weight=first.weight + scale * term.weight)
        terms = [term for term in merged.values() if term.weight]
        constants = [index for index, term in enumerate(terms) if term.type is STEP and term.is_constant]
        if offset and constants:
            terms[constants[-1]] = dataclasses.replace(
                terms[constants[-1]], weight=terms[constants[-1]].weight + offset
            )
        elif offset:
            terms.append(FormulaTerm(STEP, CONSTANT_EXPRESSION, offset, "heuristic"))
        return Formula([term for term in terms if term.weight], self.feature_names, None, self.control_cost_importance)

    def get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Export the terms and the members' deviations."""
        terms = [{**vars(term), "type": term.type.name} for term in self.terms]
        manifest = {"terms": terms, "control_cost_importance": self.control_cost_importance}
        return manifest, {DEVIATIONS_KEY: self.deviations}

    def _parse_terms(self) -> list[Node]:
        indices = {name: index for index, name in enumerate(self.feature_names)}
        nodes = []
        for number, term in enumerate(self.terms, 1):
            with add_error_context(f"term {number}"):
                nodes.append(parse_expression(term.expression, indices, allow_differences=term.type is not POTENTIAL))
        return nodes

    def _require_defined_terms(self, values: np.ndarray, obs: np.ndarray, next_obs: np.ndarray) -> None:
        has_finite_features = np.isfinite(obs).all(axis=1) & np.isfinite(next_obs).all(axis=1)
        for index, step in np.argwhere(~np.isfinite(values) & has_finite_features)[:1]:
            term = self.terms[index]
            columns = sorted(Formula([term], self.feature_names).features)
            state = ", ".join(f"{self.feature_names[column]} = {next_obs[step, column]:g}" for column in columns)
            raise TrexError(
                f"the term {abbreviate_expression(term.expression)} is {values[index, step]} on a step to ({state}). "
                "Keep its arguments in range, as in log(max(x, 1e-6)) or x / (abs(y) + 1e-6)."
            )

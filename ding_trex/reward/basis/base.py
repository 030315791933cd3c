"""The interface and the registry of basis functions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ding_trex.registry import Registry
from ding_trex.reward.inputs import Inputs
from ding_trex.reward.term_types import TermType


class BasisFunction(ABC):
    """The function f(u) = g(h(u_1) + ... + h(u_n)) of a term's affine inputs u.

    h is `transform_input` and g is `transform_sum`. Register one instance with `BASIS_FUNCTIONS.register`.

    Attributes:
        name: The registry key, and the value in a saved reward of format version 2.
        prior_costs: The negative log prior odds in nats, for each term type that the search may select.
        has_non_negative_weight: The weight is constrained to be positive, so an unbounded penalty stays a penalty.
        has_centre: The centres of the inputs are parameters, which the prior penalises.
        is_refinable: Local search varies the centres and the relative scales of the inputs.
        is_radial: It depends on the inputs only through their Euclidean norm.
        is_indicator: It is a smoothed indicator of the region that `is_inside` defines. The scale sets the boundary.
        is_control_cost: It is a proxy for the magnitude of the action.
        merges_across_features: `explain` has one row for all its terms, whichever features they read.
        is_given: Its terms are the user's, and are in every model.
    """

    name: str
    prior_costs: Mapping[TermType, float] = {}
    has_non_negative_weight = False
    has_centre = True
    is_refinable = False
    is_radial = False
    is_indicator = False
    is_control_cost = False
    merges_across_features = False
    is_given = False

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Apply h elementwise. The default is the identity.

        Args:
            values: (inputs, steps), in the features' data type.

        Returns:
            An array of the same shape.
        """
        return values

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Apply g elementwise. The default is the identity.

        Args:
            sums: (terms, steps): for each term, the sum of h over its inputs.

        Returns:
            An array of the same shape.
        """
        return sums

    @abstractmethod
    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write a term as an exact expression. A fitted reward evaluates, prints and stores only this text.

        Args:
            inputs: The term's inputs.
            names: The name of each feature, quoted where the expression language requires it.

        Returns:
            A factor and an expression, such that f equals their product.
        """

    def propose_inputs(self, observations: np.ndarray, features: Sequence[int]) -> Iterable[Inputs]:
        """Propose candidates for the search, in addition to the standard ones of `TermLibrary`.

        Args:
            observations: (steps, features): a sample of the demos' observations.
            features: The indices of the non-binary features that a term may read.

        Returns:
            The inputs of each candidate. Each becomes one term per type in `prior_costs`.
        """
        return ()

    def is_inside(self, values: np.ndarray) -> np.ndarray:
        """Test which steps are in the region of an indicator.

        Args:
            values: (inputs, steps): the inputs of one term.

        Returns:
            (steps,): whether f exceeds 0.5.
        """
        return self.transform_sum(self.transform_input(values).sum(axis=0)) > 0.5

    def compute_relative_slope(self, input_std: float) -> float:
        """Estimate how steep a distance-like function is, relative to the absolute value of its input.

        Args:
            input_std: The standard deviation of the input in the demos.

        Returns:
            The ratio of the two slopes.
        """
        return 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def __reduce__(self) -> tuple[Any, ...]:
        # Terms compare basis functions by identity, so unpickling must return the registered instance.
        return _get_registered, (self.name,)


BASIS_FUNCTIONS = Registry[BasisFunction]("basis function")


def _get_registered(name: str) -> BasisFunction:
    return BASIS_FUNCTIONS.get(name)

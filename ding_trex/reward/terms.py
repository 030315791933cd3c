"""A candidate term of the search: a basis function with parameters."""

from collections.abc import Sequence
from typing import NamedTuple

from ding_trex.reward.basis import CONSTANT, BasisFunction
from ding_trex.reward.inputs import NO_FEATURE, Inputs
from ding_trex.reward.term_types import STEP, TERMINAL, TermType


class Term(NamedTuple):
    """A basis function of some inputs, without a weight.

    Attributes:
        type: How the basis function becomes a reward.
        basis: The basis function.
        inputs: Its arguments.
        final_potential_only: For a potential term, the ranking is modelled by the final potential alone, and not by
            the final minus the initial one. This affects the fit, and not the reward of a transition.
    """

    type: TermType
    basis: BasisFunction
    inputs: Inputs = ()
    final_potential_only: bool = False

    @property
    def features(self) -> frozenset[int]:
        """The indices of the features that the term reads."""
        return frozenset(index for affine in self.inputs for index in affine.feature_pair) - {NO_FEATURE}

    def to_expression(self, quoted_names: Sequence[str]) -> tuple[float, str]:
        """Write the basis function as text.

        Args:
            quoted_names: The result of `quote_name` for each feature.

        Returns:
            A factor and an expression, whose product is the basis function.
        """
        return self.basis.format_term(self.inputs, quoted_names)


STEP_CONSTANT = Term(STEP, CONSTANT)
TERMINAL_CONSTANT = Term(TERMINAL, CONSTANT)

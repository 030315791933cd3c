"""The product of two basis functions. With an indicator or a binary feature as one factor, it is a gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ding_trex.reward.basis.base import BasisFunction
from ding_trex.reward.basis.linear import LINEAR
from ding_trex.reward.inputs import Inputs


@dataclass(frozen=True)
class Product(BasisFunction):
    """f = sign * first(u_1, ..., u_k) * second(u_k+1, ..., u_n). Instances compare by value, and are not registered.

    Attributes:
        first: The basis function of the leading inputs.
        second: The basis function of the other inputs.
        first_input_count: k.
        sign: 1 or -1.
        has_non_negative_weight: Whether the product is a penalty, whose weight must be positive.
    """

    name = "product"

    first: BasisFunction
    second: BasisFunction
    first_input_count: int
    sign: int = 1
    has_non_negative_weight: bool = False

    def split_inputs(self, inputs: Inputs) -> list[tuple[BasisFunction, Inputs]]:
        """Assign a term's inputs to the factors.

        Args:
            inputs: The inputs of a term with this basis function.

        Returns:
            The basis function and the inputs of each factor.
        """
        return [(self.first, inputs[: self.first_input_count]), (self.second, inputs[self.first_input_count :])]

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Multiply the factors' expressions."""
        total_factor, texts = float(self.sign), []
        for basis, factor_inputs in self.split_inputs(inputs):
            factor, text = basis.format_term(factor_inputs, names)
            is_difference_text = basis is LINEAR and (factor_inputs[0].centre or factor_inputs[0].is_relative)
            total_factor *= factor
            texts.append(f"({text})" if is_difference_text else text)
        return total_factor, " * ".join(texts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Product, (self.first, self.second, self.first_input_count, self.sign, self.has_non_negative_weight)

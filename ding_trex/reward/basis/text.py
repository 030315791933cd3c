"""Exact expression text for the inputs of basis functions. `names` are always quoted, as `quote_name` returns them."""

from collections.abc import Sequence

from ding_trex.reward.expressions import format_number
from ding_trex.reward.inputs import AffineInput, Inputs


def format_offset(affine: AffineInput, names: Sequence[str]) -> str:
    """Format an input without its scale.

    Args:
        affine: The input.
        names: The quoted name of each feature.

    Returns:
        Text such as `x`, `x - goal + 0.5` or `diff(x)`.
    """
    text = names[affine.feature] + (f" - {names[affine.other]}" if affine.is_relative else "")
    if affine.is_difference:
        text = f"diff({text})"
    if affine.centre:
        text += f" {'-' if affine.centre > 0 else '+'} {format_number(abs(affine.centre))}"
    return text


def format_input(affine: AffineInput, names: Sequence[str], factor: float = 1.0) -> str:
    """Format an input with its scale.

    Args:
        affine: The input.
        names: The quoted name of each feature.
        factor: A further multiplier.

    Returns:
        Text such as `2 * (x - 1)`. With a total scale of 1, it may be a difference without parentheses.
    """
    return _format_scaled_offset(affine, names, affine.scale * factor)


def format_relative_inputs(inputs: Inputs, names: Sequence[str]) -> tuple[float, list[str]]:
    """Format inputs in the units of the first one's feature.

    Args:
        inputs: At least one input.
        names: The quoted name of each feature.

    Returns:
        A positive common factor, and the text of each input divided by it.
    """
    unit = abs(inputs[0].scale) or 1.0
    return unit, [_format_scaled_offset(affine, names, affine.scale / unit) for affine in inputs]


def format_norm(inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
    """Format the Euclidean norm of inputs, in the units of the first one's feature.

    Args:
        inputs: At least one input.
        names: The quoted name of each feature.

    Returns:
        A positive factor, and the text of the norm divided by it.
    """
    unit, coordinates = format_relative_inputs(inputs, names)
    return unit, f"{'abs' if len(inputs) == 1 else 'norm'}({', '.join(coordinates)})"


def format_l1_norm(inputs: Inputs, names: Sequence[str]) -> str:
    """Format the sum of the inputs' absolute values.

    Args:
        inputs: At least one input.
        names: The quoted name of each feature.

    Returns:
        Text such as `sum(2 * abs(x), 3 * abs(y - 1))`.
    """
    return format_sum(
        [f"{format_number(abs(affine.scale))} * abs({format_offset(affine, names)})" for affine in inputs]
    )


def format_sum(summands: Sequence[str]) -> str:
    """Format a sum, whose nesting depth does not grow with its length.

    Args:
        summands: At least one expression.

    Returns:
        The only summand, or a call of `sum`.
    """
    return summands[0] if len(summands) == 1 else f"sum({', '.join(summands)})"


def _format_scaled_offset(affine: AffineInput, names: Sequence[str], scale: float) -> str:
    offset = format_offset(affine, names)
    if scale == 1:
        return offset
    is_difference_text = affine.centre or (affine.is_relative and not affine.is_difference)
    return f"{format_number(scale)} * " + (f"({offset})" if is_difference_text else offset)

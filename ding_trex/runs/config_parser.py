"""A parser for the Python source in which DI-engine saves a config. It executes no code."""

import ast
import math
from collections.abc import Callable
from typing import Any

from easydict import EasyDict

from ding_trex.errors import TrexError

_NAMED_CONSTANTS = {"inf": math.inf, "nan": math.nan}


def parse_config(text: str) -> EasyDict:
    """Parse a config.

    Args:
        text: A dict expression of literals, `inf`, `nan`, calls of `float`, and constructors of torch activations.

    Returns:
        The config.

    Raises:
        TrexError: `text` contains any other syntax.
    """
    try:
        return EasyDict(_evaluate_node(ast.parse(text, mode="eval").body))
    except (SyntaxError, ValueError, TypeError) as error:
        raise TrexError(
            f"cannot read this config ({error}). Only literals and torch activations are allowed."
        ) from None


def _evaluate_node(node: ast.expr | None) -> Any:
    match node:
        case ast.Dict(keys, values):
            return {_evaluate_node(key): _evaluate_node(value) for key, value in zip(keys, values, strict=True)}
        case ast.List(items):
            return [_evaluate_node(item) for item in items]
        case ast.Tuple(items):
            return tuple(_evaluate_node(item) for item in items)
        case ast.Name(name) if name in _NAMED_CONSTANTS:
            return _NAMED_CONSTANTS[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_evaluate_node(operand)
        case ast.Call(ast.Name(name), args, keywords) if constructor := _get_allowed_constructor(name):
            kwargs = {str(keyword.arg): _evaluate_node(keyword.value) for keyword in keywords}
            return constructor(*map(_evaluate_node, args), **kwargs)
        case ast.Constant(value):
            return value
    raise ValueError(f"it contains {ast.unparse(node) if node else '**'}")


def _get_allowed_constructor(name: str) -> Callable[..., Any] | None:
    if name == "float":
        return float
    from torch import nn  # slow to import

    return getattr(nn, name) if name in nn.modules.activation.__all__ else None

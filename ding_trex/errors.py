"""The exception for invalid user input, and helpers that raise it."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class TrexError(ValueError):
    """Invalid input or an invalid config. The message states the cause and the fix."""


@contextmanager
def add_error_context(source: object) -> Iterator[None]:
    """Prefix the message of any `TrexError` raised in the block with `source`, unless it has that prefix already.

    Args:
        source: The input that is being processed, usually a path.

    Raises:
        TrexError: The original error, with the prefix.
    """
    try:
        yield
    except TrexError as error:
        if str(error).startswith(f"{source}:"):
            raise
        raise TrexError(f"{source}: {error}") from None


def import_optional_module(name: str, extra: str) -> ModuleType:
    """Import a module that one of the package's extras installs.

    Args:
        name: The module's import name.
        extra: The extra that provides the module.

    Returns:
        The module.

    Raises:
        TrexError: The module cannot be imported.
    """
    try:
        return import_module(name)
    except ImportError as error:
        raise TrexError(
            f"this needs the `{extra}` extra ({error}). Reinstall ding-trex with it, as in: pip install '.[{extra}]'"
        ) from error

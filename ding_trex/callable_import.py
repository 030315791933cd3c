"""Import of users' functions, which configs and options name as "module:function"."""

import pkgutil
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ding_trex.errors import TrexError


def import_callable(name: str, directory: Path = Path()) -> Callable[..., Any]:
    """Import a function by name.

    Args:
        name: `"module:function"`.
        directory: A directory that is searched before `sys.path`, as `python -m` searches the working directory.

    Returns:
        The function.

    Raises:
        TrexError: The import fails, or the object is not callable.
    """
    search_path = str(directory.absolute())
    sys.path.insert(0, search_path)
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise TrexError(
            f"cannot import {name} ({type(error).__name__}: {error}). "
            f'Write "module:function", with the module in {search_path}, on PYTHONPATH or installed.'
        ) from None
    finally:
        sys.path.remove(search_path)
    if not callable(function):
        raise TrexError(f'{name} is not a function. Write "module:function".')
    return function


def format_exception_location(error: Exception) -> str:
    """Format an exception for a one-line message.

    Args:
        error: An exception that has been raised.

    Returns:
        Its type and message, with the file and line that raised it.
    """
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def get_import_name(function: Callable[..., Any]) -> str:
    """Name a function, so that a config or a saved reward can refer to it.

    Args:
        function: A function or a class.

    Returns:
        `"module:function"`.

    Raises:
        TrexError: It cannot be imported by name, like a lambda or a nested function.
    """
    name = f"{getattr(function, '__module__', None)}:{getattr(function, '__qualname__', '<object>')}"
    if "<" in name:
        raise TrexError(f"a config cannot contain {function!r}. Define it in a module, and write 'module:function'.")
    return name


@dataclass(frozen=True)
class UserFunction:
    """A user's function that is imported on its first call, and pickled by name.

    Attributes:
        name: `"module:function"`.
        is_allowed: Whether the user has asked for the import. Otherwise a call raises `TrexError`.
    """

    name: str
    is_allowed: bool = True

    def __call__(self, *arguments: Any) -> Any:
        """Call the function, and convert any exception to a `TrexError` that names the line."""
        function = self.load()
        try:
            return function(*arguments)
        except Exception as error:
            raise TrexError(f"{self.name} raised {format_exception_location(error)}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return UserFunction, (self.name, self.is_allowed)

    def load(self) -> Callable[..., Any]:
        """Import the function, if that has not happened yet.

        Returns:
            The function.

        Raises:
            TrexError: The import is not allowed, or fails.
        """
        return self._function

    @cached_property
    def _function(self) -> Callable[..., Any]:
        if not self.is_allowed:
            raise TrexError(
                f"this reward needs the function {self.name}, and importing it runs its module's code. If you trust "
                "that code, pass --allow-import, call load_reward with allow_import=True, or set "
                "reward_model.allow_import=True."
            )
        return import_callable(self.name)

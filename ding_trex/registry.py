"""Named registries for feature extractors, basis functions and heuristics."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from typing import Protocol

from ding_trex.errors import TrexError


class Named(Protocol):
    """An object with a registry key."""

    @property
    def name(self) -> str:
        """The unique key."""


class Registry[T: Named]:
    """Objects by name. Iteration is in alphabetical order, so results do not depend on the order of imports.

    Args:
        kind: What the entries are called in error messages.
    """

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._entries: dict[str, T] = {}

    def register(self, entry: T) -> T:
        """Add an entry under its `name`.

        Args:
            entry: The object to add.

        Returns:
            The same object.

        Raises:
            TrexError: The name is already registered.
        """
        if entry.name in self._entries:
            raise TrexError(f"a {self._kind} named {entry.name!r} is already registered. Choose another `name`.")
        self._entries[entry.name] = entry
        return entry

    def unregister(self, name: str) -> None:
        """Remove an entry.

        Args:
            name: The name of a registered entry.
        """
        del self._entries[name]

    def get(self, name: str) -> T:
        """Look up an entry.

        Args:
            name: The entry's name.

        Returns:
            The registered object.

        Raises:
            TrexError: No entry has that name.
        """
        if name not in self._entries:
            raise TrexError(f"unknown {self._kind} {name!r}. Use one of: {', '.join(sorted(self._entries))}.")
        return self._entries[name]

    def __iter__(self) -> Iterator[T]:
        return (self._entries[name] for name in sorted(self._entries))


def import_submodules(package: str) -> None:
    """Import every module of a package, so that a new file registers its entries without being listed anywhere.

    Args:
        package: The package's import name.
    """
    for module in pkgutil.iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")

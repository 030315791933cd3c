"""Imports `ding_trex` when a program first imports DI-engine, so that installing the package registers `trex`.

`ding_trex_startup.pth` imports this module in every Python process of the environment, so it imports only `sys`.
"""

import sys

TYPE_CHECKING = False  # importing `typing` takes several milliseconds
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec


class _DingFinder:
    """A meta path finder that removes itself at the first import of `ding`."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        """Return the spec of `ding` with the package's post-import hook attached, and None for other modules."""
        if name != "ding":
            return None
        from importlib import import_module, util

        sys.meta_path = [finder for finder in sys.meta_path if finder is not cls]
        import_module("ding_trex")
        return util.find_spec(name)


sys.meta_path.insert(0, _DingFinder)

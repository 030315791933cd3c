"""Paths that are relative to a config file. The configs that `ding-trex init` copies import this module."""

import sys

from ding_trex.compat.config_file import find_source_path


def resolve_from_config(relative_path: str) -> str:
    """Resolve a path from the directory of the calling config file, regardless of the working directory.

    Args:
        relative_path: The path from that directory, such as "demos.npz".

    Returns:
        The absolute path.
    """
    return str(find_source_path(sys._getframe(1)).parent / relative_path)

"""Ready-made configs and demos, in one directory per task."""

from pathlib import Path


def shipped(name: str) -> str:
    """Locate a file that is installed with these configs. Users' copies of the configs import this function.

    Args:
        name: The path relative to this package, such as "cartpole/demos.npz".

    Returns:
        The absolute path.
    """
    return str(Path(__file__).parent / name)

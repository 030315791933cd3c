"""Models for DI-engine's `ppo` and `sac`. Importing this package registers them.

With small networks, an update's time is dominated by the overhead per module and parameter, so these have few of both.
The names of their submodules, parameters and buffers are keys in stored checkpoints.
"""

from ding_trex.collect.models import qac, vac

__all__ = ["qac", "vac"]

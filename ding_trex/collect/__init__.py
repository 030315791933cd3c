"""Experience collection: the collector, environments, samplers, models and buffers."""

import ding  # noqa: F401  (before any submodule; see ding_trex.compat)

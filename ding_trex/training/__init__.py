"""A training run and its components: validation, the current reward, checkpoints, monitoring and feedback rounds."""

import ding  # noqa: F401  (before any submodule; see ding_trex.compat)

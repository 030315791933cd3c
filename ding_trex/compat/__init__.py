"""Every access to the internals of DI-engine 0.5.3 and gym 0.25. A new version of either needs this package reviewed.

`import ding` triggers the post-import hook in `ding_trex/__init__.py`, which imports the whole plugin. It is imported
here, before any module of this package starts executing, so that the hook never sees a partially initialised module.
"""

from importlib.util import find_spec

from ding_trex.errors import TrexError

if find_spec("ding") is None:
    raise TrexError("DI-engine is not installed. Run: pip install --no-deps DI-engine==0.5.3")

import ding  # noqa: F401

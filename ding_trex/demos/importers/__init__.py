"""One module per file or dataset format. Each registers itself, and every module of this package is imported.

Importing a module here must be cheap: import pandas, pyarrow or h5py inside the function that needs it.
"""

import pkgutil
from importlib import import_module

from ding_trex.demos.importers.registry import import_demos, register_directory_importer, register_file_importer

__all__ = ["import_demos", "register_directory_importer", "register_file_importer"]


def import_all_modules() -> None:
    """Import each module of this package, which registers its importers."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")


import_all_modules()

"""Suppression of the notices that gym and DI-engine print on import."""

import io
import logging
import warnings
from contextlib import redirect_stderr
from importlib import import_module


def import_engine_quietly() -> None:
    """Import gym and DI-engine without their notices about optional packages, which precede every command's output."""
    with warnings.catch_warnings(record=True):
        with redirect_stderr(io.StringIO()):
            import_module("gym")
        disabled_level = logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            import_module("ding.config")
        finally:
            logging.disable(disabled_level)

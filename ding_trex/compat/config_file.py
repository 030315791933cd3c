"""The original location of a config file. DI-engine imports a temporary copy, so `__file__` does not give it."""

from pathlib import Path
from traceback import walk_stack
from types import FrameType

_LOADER_NAME = "Config._file_to_dict"  # in ding.config.config


def find_source_path(frame: FrameType) -> Path:
    """Find the file that a frame's code was written in.

    Args:
        frame: A frame that is being executed, in a config file or in any other module.

    Returns:
        The absolute path of the frame's file or, if that is DI-engine's temporary copy of a config, of the original.
    """
    path = frame.f_code.co_filename
    for caller, _ in walk_stack(frame):
        if caller.f_code.co_qualname == _LOADER_NAME and caller.f_locals["temp_config_file"].name == path:
            return Path(caller.f_locals["filename"]).resolve()
    return Path(path).resolve()

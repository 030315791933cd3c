"""Pickles of lists, tuples, dicts, arrays and tensors."""

from pathlib import Path

from ding_trex.demos.episodes import Demos
from ding_trex.demos.format_detection import PICKLE
from ding_trex.demos.importers import di_engine
from ding_trex.demos.importers.registry import register_file_importer
from ding_trex.demos.layouts.nested_lists import read_nested_data
from ding_trex.demos.read_options import ReadOptions
from ding_trex.demos.safe_pickle import load_pickle


@register_file_importer(PICKLE)
def import_pickle(path: Path, options: ReadOptions) -> Demos:
    """Read a pickle without executing code in it.

    Args:
        path: The file.
        options: What the caller states about it.

    Returns:
        The demos.

    Raises:
        TrexError: The file is corrupt, or its layout is invalid or ambiguous.
    """
    if path.name == di_engine.DI_ENGINE_EPISODES_FILE:
        return di_engine.import_di_engine_episodes([path], options)
    data = load_pickle(path)
    return di_engine.read_transition_groups(data, options) or read_nested_data(data, options)

"""HDF5 files: D4RL, d3rlpy, Minari, and robomimic with its quality masks."""

from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.demos.arrays import load_strings
from ding_trex.demos.episodes import Demos
from ding_trex.demos.format_detection import HDF5
from ding_trex.demos.importers.registry import register_directory_importer, register_file_importer
from ding_trex.demos.layouts.nested_lists import read_nested_data
from ding_trex.demos.ranking import ScoreRanking
from ding_trex.demos.read_options import ReadOptions
from ding_trex.errors import TrexError

_QUALITY_MASKS = ("worse", "okay", "better")


@register_file_importer(HDF5)
def import_hdf5(path: Path, options: ReadOptions) -> Demos:
    """Read an HDF5 file of named arrays.

    Args:
        path: The file.
        options: What the caller states about it.

    Returns:
        The demos.

    Raises:
        TrexError: The file is corrupt, or its layout is invalid or ambiguous.
    """
    import h5py

    try:
        with h5py.File(path, "r") as file:
            demos = read_nested_data(file, options)
            return _rank_by_quality(demos, file["mask"]) if isinstance(file.get("mask"), h5py.Group) else demos
    except (OSError, KeyError, RuntimeError) as error:
        raise TrexError(f"this HDF5 file is truncated or corrupt ({error}). Copy or export it again.") from None


@register_directory_importer("main_data.hdf5")
def _import_minari_directory(paths: list[Path], options: ReadOptions) -> Demos:
    return import_hdf5(paths[0], options)


def _rank_by_quality(demos: Demos, masks: Any) -> Demos:
    grades = {
        name: grade for grade, mask in enumerate(_QUALITY_MASKS) if mask in masks for name in load_strings(masks[mask])
    }
    ranking = ScoreRanking([grades.get(name, np.nan) for name in demos.names or ()], "quality masks")
    return demos.replace(ranking=ranking) if ranking.pair_count else demos

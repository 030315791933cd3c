"""The `rounds` directory of a run with a judge: each round's episodes, and the preference labels."""

from pathlib import Path

from ding_trex.demos.combine import combine_demos
from ding_trex.demos.episodes import Demos
from ding_trex.demos.importers.numpy_files import import_npz
from ding_trex.demos.importers.registry import register_directory_importer
from ding_trex.demos.judgements import Judgement
from ding_trex.demos.read_options import ReadOptions

ROUND_EPISODES_PATTERN = "episodes_[0-9]*.npz"
ROUND_LABELS_FILE = "answers.csv"


@register_directory_importer(ROUND_EPISODES_PATTERN)
def import_rounds(paths: list[Path], options: ReadOptions) -> Demos:
    """Read the episodes of all rounds, and add the labels that were not skipped to their ranking.

    Args:
        paths: The sorted files that match the registered pattern.
        options: What the caller states about them.

    Returns:
        The demos.

    Raises:
        TrexError: A file is corrupt, or the layout is invalid or ambiguous.
    """
    demos = combine_demos([import_npz(path, options) for path in paths], [path.name for path in paths])
    labels_path = paths[0].with_name(ROUND_LABELS_FILE)
    if not labels_path.is_file():
        return demos
    from ding_trex.demos.ranking_table import read_preference_labels

    ids = demos.ids
    return demos.judged(
        Judgement(ids[first], ids[second], outcome, "answers")
        for first, second, outcome in read_preference_labels(labels_path, demos)
        if outcome is not None
    )

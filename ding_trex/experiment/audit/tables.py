"""The tables that `ding-trex score` writes: one row per episode, or one per step."""

import csv
import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from ding_trex.console import IntervalTimer, logger
from ding_trex.demos import Demos
from ding_trex.errors import TrexError, import_optional_module
from ding_trex.experiment.audit.steps import SumOfSquares, iterate_steps
from ding_trex.files import require_unused_path, write_atomically
from ding_trex.reward.formatting import label_rows
from ding_trex.reward.model import Reward

_PROGRESS_INTERVAL_SECONDS = 5
_MIN_REPORTED_TERMINAL_FRACTION = 0.9  # of the rewards' sum of squares

Columns = dict[str, np.ndarray]


def require_table_path(path: Path) -> None:
    """Check that a table can be written to a path.

    Args:
        path: The value of `--out`.

    Raises:
        TrexError: The path exists, its suffix is neither .csv nor .parquet, or Parquet's extra is not installed.
    """
    require_unused_path(path)
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise TrexError(f"--out {path}: the suffix selects the format. Use .csv or .parquet.")
    if path.suffix.lower() == ".parquet":
        import_optional_module("pyarrow.parquet", "arrow")


def iterate_episode_table(reward: Reward, demos: Demos) -> Iterator[Columns]:
    """Compute each episode's predicted return.

    Args:
        reward: The reward.
        demos: Episodes, which need no ranking.

    Yields:
        One block with the columns `episode` and `predicted_return`.

    Raises:
        TrexError: The observations do not match the reward's.
    """
    yield {"episode": get_episode_labels(demos), "predicted_return": reward.score(demos, impute=False)}


def iterate_step_table(reward: Reward, demos: Demos) -> Iterator[Columns]:
    """Compute each step's reward and each term's contribution, and log what affects their use in offline RL.

    Args:
        reward: The reward.
        demos: Episodes, which need no ranking.

    Yields:
        Blocks of consecutive steps, with the columns `episode`, `step`, `reward`, `terminal`, `timeout` and
        `next_obs_missing`, then `progress` if the reward has that component, and one for each row of `explain`.
        Flags are 0 or 1.

    Raises:
        TrexError: No episode has a step, or the observations do not match the reward's.
    """
    step_count = int(demos.steps.sum())
    if step_count == 0:
        raise TrexError("every episode has only its final observation, so there are no steps. Record longer episodes.")
    episode_labels, term_labels = get_episode_labels(demos), label_rows(reward.rows)
    squares, timer, completed_count = SumOfSquares(), IntervalTimer(_PROGRESS_INTERVAL_SECONDS), 0
    for chunk in iterate_steps(reward, demos):
        squares.add_chunk(chunk)
        yield {
            "episode": episode_labels[chunk.episode_indices],
            "step": chunk.step_indices,
            "reward": chunk.rewards,
            "terminal": chunk.terminals.astype(np.int8),
            "timeout": chunk.timeouts.astype(np.int8),
            "next_obs_missing": chunk.next_obs_missing.astype(np.int8),
            **({} if chunk.progress is None else {"progress": chunk.progress}),
            **dict(zip(term_labels, chunk.contributions, strict=True)),
        }
        completed_count += len(chunk.step_indices)
        if timer.is_due():
            logger.info(f"scored {completed_count:,} of {step_count:,} steps")
    _log_offline_rl_notes(demos, squares)


def get_episode_labels(demos: Demos) -> np.ndarray:
    """Identify episodes as a ranking table does.

    Args:
        demos: The episodes.

    Returns:
        (episodes,): their names as Python strings or, if they have none, their indices.
    """
    return np.array(demos.names, object) if demos.names else np.arange(len(demos))


def write_table(blocks: Iterator[Columns], path: Path | None) -> None:
    """Write a table one block at a time. A file is created only if all blocks succeed.

    Args:
        blocks: At least one block. All have the same columns.
        path: A path that `require_table_path` accepts, or None for CSV on standard output.

    Raises:
        TrexError: The path exists.
    """
    first_block = next(blocks)
    if path is None:
        _write_csv(first_block, blocks, sys.stdout)
        return
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".parquet":
            _write_parquet(first_block, blocks, temporary_path)
        else:
            with temporary_path.open("w", encoding="utf-8", newline="") as file:
                _write_csv(first_block, blocks, file)


def _write_csv(first_block: Columns, other_blocks: Iterable[Columns], file: TextIO) -> None:
    from ding_trex.feedback.preference_log import escape_spreadsheet_formula  # it imports pandas, which is slow

    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(escape_spreadsheet_formula, first_block))
    for block in chain([first_block], other_blocks):
        columns = [
            map(escape_spreadsheet_formula, column) if column.dtype == object else column.tolist()
            for column in block.values()
        ]
        writer.writerows(zip(*columns, strict=True))


def _write_parquet(first_block: Columns, other_blocks: Iterable[Columns], path: Path) -> None:
    import pyarrow
    from pyarrow import parquet

    with parquet.ParquetWriter(path, pyarrow.table(first_block).schema) as writer:
        for block in chain([first_block], other_blocks):
            writer.write_table(pyarrow.table(block))


def _log_offline_rl_notes(demos: Demos, squares: SumOfSquares) -> None:
    if missing_count := np.count_nonzero(demos.steps == demos.lengths):
        logger.info(
            f"{missing_count:,} of {len(demos):,} episodes have no final observation. Their last step is evaluated "
            "with next_obs = obs, and has next_obs_missing = 1."
        )
    if inferred_count := np.count_nonzero(demos.get_inferred_termination_mask()):
        logger.info(
            f"`terminal` and `timeout` are inferred from the length in {inferred_count:,} episodes, because the "
            "source does not distinguish them. Pass the environment's time limit as --step-limit."
        )
    if squares.terminal_fraction >= _MIN_REPORTED_TERMINAL_FRACTION:
        logger.info(
            f"{squares.terminal_step_count:,} terminal steps hold {squares.terminal_fraction:.2%} of the rewards' sum "
            "of squares. Scaling by the standard deviation would shrink the other steps' rewards."
        )

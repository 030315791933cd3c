"""`load_demos`: reads each source, combines them and applies the ranking."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from dataclasses import replace
from logging import LogRecord
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.console import logger
from ding_trex.demos.combine import combine_demos
from ding_trex.demos.episodes import Demos
from ding_trex.demos.external_ranking import apply_ranking, read_ranking
from ding_trex.demos.features import Observations, select_features
from ding_trex.demos.field_aliases import NON_FEATURE_ROLES, SCORE_ROLES, Role, get_role
from ding_trex.demos.importers import import_demos
from ding_trex.demos.layouts.nested_lists import read_nested_data
from ding_trex.demos.layouts.target_leakage import drop_score_copies
from ding_trex.demos.layouts.tuples import name_parallel_columns
from ding_trex.demos.preference_labels import are_labels
from ding_trex.demos.ranking import RETURNS_SOURCE
from ding_trex.demos.read_options import ReadOptions, parse_fields, parse_keys
from ding_trex.errors import TrexError, add_error_context


def load_demos(
    path: Any,
    ranking: Any = None,
    *,
    columns: Sequence[str | int] | str | None = None,
    fields: Mapping[str, Any] | str | None = None,
    step_limit: int | None = None,
) -> Demos:
    """Load demonstrations. No code in them is executed.

    Args:
        path: A file, a dataset directory or a `Demos`; a list of those; or a list of episodes as arrays or dicts.
        ranking: Overrides the demos' own ranking: a file, one score per episode, rows of `(worse, better)`, or a
            keyword. `"time"` prefers later episodes, `"files"` later sources, and `"success"` those whose success flag
            is set. `"expert"` states that all episodes do the task well.
        columns: The features to keep, in order, by name or position: a list, or a string such as `"x,y"` or `"0,2-5"`.
        fields: The key or position of each part that has no conventional name: a dict, or a string such as
            `"observation=0,reward=2,next_observation=3,done=4"`.
        step_limit: The environment's time limit in steps, for a source that does not mark truncations.

    Returns:
        The episodes of all sources, in order. They may be unranked or tied.

    Raises:
        TrexError: A source is unreadable, invalid or ambiguous, or an option does not match it.
    """
    if step_limit is not None and (not isinstance(step_limit, int | np.integer) or step_limit < 1):
        raise TrexError(f"`step_limit` cannot be {step_limit!r}. Give a positive integer.")
    ranking_name = ranking if isinstance(ranking, str | os.PathLike) else "ranking"
    with add_error_context(ranking_name):
        ranking = read_ranking(ranking)
    options = ReadOptions(None if columns is None else parse_keys(columns), step_limit, fields=parse_fields(fields))
    if isinstance(ranking, Sized) and not isinstance(ranking, str):
        has_labels = isinstance(ranking, np.ndarray) and are_labels(ranking)
        options = replace(options, ranking_size=len(ranking), ranking_has_labels=has_labels)
    with _filter_notes(allow_first=True):
        demos, source_sizes = _load_sources(path, options)
    with add_error_context(ranking_name):
        demos = apply_ranking(demos, ranking, source_sizes)
    return drop_score_copies(demos).with_step_limit(step_limit)


@contextmanager
def _filter_notes(*, allow_first: bool) -> Iterator[None]:
    """Suppress the log messages of the block, or only their repetitions."""
    seen: dict[str, LogRecord] = {}

    def is_allowed(record: LogRecord) -> bool:
        return allow_first and seen.setdefault(record.getMessage(), record) is record

    logger.addFilter(is_allowed)
    try:
        yield
    finally:
        logger.removeFilter(is_allowed)


def _is_source(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Demos)


def _load_sources(sources: Any, options: ReadOptions) -> tuple[Demos, list[int]]:
    """Return the combined demos, and the number of episodes of each source."""
    if not _is_source(sources) and (not hasattr(sources, "__len__") or hasattr(sources, "keys")):
        raise TrexError(f"demos cannot be a {type(sources).__name__}. Give a path, or a list of paths or of episodes.")
    if _is_source(sources) or not len(sources) or not all(map(_is_source, sources)):
        sources = [sources]
    if len(sources) > 1:
        options = replace(options, ranking_size=None, allow_single_episode=True)
    parts = [_load_source(source, options) for source in sources]
    names = ["demos" if isinstance(source, Demos) else source for source in sources]
    demos = parts[0] if len(parts) == 1 else combine_demos(parts, names)
    if len(demos) == len(parts) > 1 and not any(part.names or part.is_stored for part in parts):
        stems = tuple(Path(name).stem for name in names)
        demos = demos.replace(names=stems) if len(set(stems)) == len(stems) and "demos" not in names else demos
    is_new = not any(part.is_stored or isinstance(source, Demos) for part, source in zip(parts, sources, strict=True))
    if is_new and demos.returns is not None and not demos.returns.any():
        logger.info("every return is 0, so the reward is treated as missing")
        is_ranked_by_returns = getattr(demos.ranking, "source", None) == RETURNS_SOURCE
        has_other_ranking = demos.ranking and (demos.ranking.pair_count or not is_ranked_by_returns)
        demos = demos.replace(returns=None, ranking=demos.ranking if has_other_ranking else None)
    return demos, list(map(len, parts))


def _load_source(source: Any, options: ReadOptions) -> Demos:
    """Read one source. Unnamed episodes get the ids that they have without `columns`."""
    demos = _read_source(source, options)
    if not options.columns or demos.names or (demos.is_stored and demos.stored_ids):
        return demos
    try:
        with _filter_notes(allow_first=False):
            return demos.replace(stored_ids=_read_source(source, replace(options, columns=None)).ids)
    except TrexError:  # the source has no default features, so its bytes identify the episodes
        if not _is_source(source) or not Path(source).expanduser().is_file():
            return demos
    with Path(source).expanduser().open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return demos.replace(stored_ids=tuple(f"ep-{digest[:10]}-{index}" for index in range(len(demos))))


def _read_source(source: Any, options: ReadOptions) -> Demos:
    if isinstance(source, str | os.PathLike):
        with add_error_context(source):
            return import_demos(Path(source).expanduser(), options)
    if not isinstance(source, Demos):
        first = source[0] if len(source) else None
        if isinstance(first, Mapping) and not (options.columns or options.fields or "steps" in first):
            roles = set(map(get_role, first))
            is_record = Role.OBSERVATION in roles and roles & {Role.NEXT_OBSERVATION, *SCORE_ROLES}
            source = source if is_record or roles & set(NON_FEATURE_ROLES) else [{"observations": e} for e in source]
        step = first[0] if isinstance(first, list) and first else first
        may_be_parts = isinstance(first, list) and len(first) == 2 and getattr(step, "ndim", 0) == 2
        if isinstance(step, list | tuple | Mapping) or may_be_parts or options.fields:
            return read_nested_data(source, options)
        name_parallel_columns(list(source), replace(options, ranking_size=len(source)))  # rejects [obs, next_obs]
        source = Demos.from_episodes(source)
    if source.feature_names is None and options.columns and all(map(str.isdigit, options.columns)):
        return source.replace(observations=Observations(source.observations).select_columns(options.columns).rows)
    return select_features(source, options.columns)

"""The options that `load_demos` passes to an importer, and their parsing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ding_trex.demos.field_aliases import FIELD_NAMES, Role, format_names, get_role
from ding_trex.errors import TrexError

FieldPaths = Mapping[Role, tuple[str, ...]]


@dataclass(frozen=True)
class ReadOptions:
    """What the caller states about a source.

    Attributes:
        columns: The features to keep, in order, by name or position. None selects them by default rules.
        step_limit: The environment's time limit, in steps.
        ranking_size: The number of entries of an external ranking, which can determine an array's layout.
        ranking_has_labels: True if the values of that ranking could be preference labels.
        fields: The keys or positions that hold each role. They override the conventional names.
        allow_single_episode: Read a source without boundaries as one episode. It is set if several files are named.
    """

    columns: Sequence[str] | None = None
    step_limit: int | None = None
    ranking_size: int | None = None
    ranking_has_labels: bool = False
    fields: FieldPaths = field(default_factory=dict)
    allow_single_episode: bool = False


def parse_keys(keys: Any, separator: str = ",") -> tuple[str, ...]:
    """Parse names and positions.

    Args:
        keys: A name, a position, a list of those, or one string that joins them with `separator`.
        separator: The separator in a string.

    Returns:
        The keys as strings, with a range such as `1-3` expanded to `1`, `2` and `3`.
    """
    parsed: list[str] = []
    for key in keys.split(separator) if isinstance(keys, str) else np.ravel(np.array(keys, dtype=object)):
        bounds = re.fullmatch(r"(\d{1,6})-(\d{1,6})", text := str(key).strip())
        parsed += [str(index) for index in range(int(bounds[1]), int(bounds[2]) + 1)] or [text] if bounds else [text]
    return tuple(parsed)


def parse_fields(fields: Mapping[str, Any] | str | None) -> FieldPaths:
    """Parse the `fields` option.

    Args:
        fields: A dict such as `{"observation": 0, "reward": "info/gain"}`, or a string like `observation=0+1,done=4`.

    Returns:
        The keys or positions for each role.

    Raises:
        TrexError: A role is unknown or has no key, or a key is used twice.
    """
    entries = [entry.partition("=")[::2] for entry in fields.split(",")] if isinstance(fields, str) else fields or {}
    parsed = {}
    for name, value in dict(entries).items():
        role, keys = get_role(name), parse_keys(value, "+")
        is_valid = all(keys) and (len(keys) == 1 or (keys and role in (Role.OBSERVATION, Role.NEXT_OBSERVATION)))
        if role is None or not is_valid:
            raise TrexError(
                f"`fields` has the invalid entry '{name}={value}'. Write ROLE=KEY or ROLE=POSITION, with one of the "
                f"roles {format_names(FIELD_NAMES.values(), 20)}. Only observations may join keys with +."
            )
        parsed[role] = keys
    keys = sum(parsed.values(), ())
    if len(set(keys)) < len(keys):
        raise TrexError(f"`fields` uses `{max(keys, key=keys.count)}` twice. Give each part one role.")
    return parsed

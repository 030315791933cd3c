"""Classification of a step log's columns by name."""

import re
import string
from collections.abc import Collection, Sequence

from ding_trex.demos.field_aliases import Role, get_role

_OBSERVATION_NAME = re.compile(r"(obs|observations?)(_.*|\d+)?")
_PADDING_NAME = re.compile(r"(^|_)is_pad$")
# These patterns also apply to a column that is named as an observation, such as obs_reward.
_ALWAYS_EXCLUDED = {
    "a clock": re.compile(r"_timestamp$"),
    "derived from the reward or the ranking": re.compile(r"(^|_)(rew|rewards?|returns?|scores?|rank)(_|\d|$)"),
    "the action": re.compile(r"(^|_)(acts?|actions?)(_|\d|$)"),
}
_METADATA_COLUMNS = {
    "an outcome": re.compile(
        r"(^|_)(success\w*|succeeded|outcome|rating|verdict)(_|$)"
        r"|^((is|has|final)_)?(won|win|lost|solved|failed|failure|result|label|quality|fitness|crashed|passed)$"
        r"|^(goal_(reached|achieved)|reached_goal|(task_)?completed?)$"
    ),
    "a clock or a counter": re.compile(
        r"(^|_)(timestamps?|datetime|elapsed)(_|$)"
        r"|^((wall|sim|clock|unix|real|episode)_?)?(time|clock|t)(_(s|sec|secs|seconds|ms|us|ns|stamp))?$"
        r"|^((global|total|env|episode|num|n)_)?(time_?)?(steps?|ticks?|frames?)(_(count|no|num))?$"
        r"|^(date|index|idx|row|line|iteration|iter|epoch|seconds|episode_len(gth)?|unnamed_\d+|level_0)$"
    ),
    "an id": re.compile(r"^(id|seed|run|trial|session|checkpoint|env|task_index|operator|participant|subject)$"),
    "metadata of the recording": re.compile(r"^(discount|log_?probs?|advantages?|infos?(_.*)?)$"),
}
_NEXT_AFFIX = re.compile(r"^next_|_next$")
_FEATURE_ROLES = (None, Role.OBSERVATION, Role.NEXT_OBSERVATION)


def find_excluded_columns(names: Sequence[str]) -> dict[str, str]:
    """Find the columns whose names show that they are not features.

    Args:
        names: The table's normalised column names.

    Returns:
        The reason for each excluded column.
    """
    reasons = {name: reason for name in names if (reason := _find_exclusion_reason(name))}
    remaining = [name for name in names if name not in reasons]
    if any(map(is_observation_name, remaining)):
        others = (name for name in remaining if not is_observation_name(name))
        reasons |= dict.fromkeys(others, "other columns are named as the observations")
    return reasons


def is_observation_name(name: str) -> bool:
    """Test whether a column is declared as an observation.

    Args:
        name: A normalised column name.

    Returns:
        True for names such as `obs_0` and `observation_state`.
    """
    return bool(_OBSERVATION_NAME.fullmatch(name))


def find_next_columns(names: Collection[str]) -> dict[str, str]:
    """Pair columns such as `x` and `next_x`.

    Args:
        names: The table's normalised column names.

    Returns:
        For each column that has one, the column that is named as its next value.
    """
    next_names = {_NEXT_AFFIX.sub("", name, count=1): name for name in names if _NEXT_AFFIX.search(name)}
    next_names |= {name.replace("_next_", "_", 1): name for name in names if "_next_" in name}
    return {name: next_name for name, next_name in next_names.items() if name in names}


def sort_numbered_names(names: list[str]) -> list[str]:
    """Sort names that differ only in a trailing number, such as obs_2 and obs_10.

    Args:
        names: Column names in file order.

    Returns:
        The names in numeric order, or unchanged if they differ in more than that number.
    """
    if len({name.rstrip(string.digits) for name in names}) > 1:
        return names
    return sorted(names, key=lambda name: (len(name), name))


def _find_exclusion_reason(name: str) -> str | None:
    if (role := get_role(name)) and role not in _FEATURE_ROLES:
        return role.value
    if _PADDING_NAME.search(name):
        return "marks padding"
    patterns = _ALWAYS_EXCLUDED if is_observation_name(name) else _ALWAYS_EXCLUDED | _METADATA_COLUMNS
    return next((reason for reason, pattern in patterns.items() if pattern.search(name)), None)

"""The assignment of columns to roles, by their names or by the `fields` option."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ding_trex.demos.field_aliases import ALIASES, NON_FEATURE_ROLES, Role, format_names, get_role, normalize_name
from ding_trex.demos.layouts.columns import Columns
from ding_trex.demos.layouts.structure import make_layout_error, suggest_roles
from ding_trex.demos.read_options import FieldPaths, ReadOptions
from ding_trex.errors import TrexError

TUPLE_KEY_PREFIX = "_index_"
"""The prefix of the keys that stand for the elements of a tuple observation, as in Minari."""
_GROUP_ROLES = (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.ACTION)
_REWARD_ROLES = (Role.REWARD, Role.RETURN)
_REWARD_WORD = re.compile(r"(^|_)(rew|rewards?)(_|\d|$)")


def find_role_keys(keys: Iterable[Any]) -> dict[Role, Any]:
    """Assign keys to roles by their names.

    Args:
        keys: A source's keys.

    Returns:
        For each role that has an alias among `keys`, the key of its most preferred alias.
    """
    matches = [(ALIASES[role].index(normalize_name(key)), role, key) for key in keys if (role := get_role(key))]
    return {role: key for _, role, key in sorted(matches, key=lambda match: -match[0])}


class Fields:
    """Columns, indexed by `Role`. Indexing gives the role's first column, without reading it.

    Args:
        columns: A source's columns. Those of an RLDS `steps` group count as top-level columns.
        options: `fields` overrides the conventional names, and so do `columns` that name top-level columns.

    Attributes:
        columns: The columns by path.
        options: What the caller states about the source.
        keys: The name of each role that is present.
        members: For each role, the paths of its columns, by their paths within the role. A single column has "".
        selects_arrays: True if `options.columns` names top-level columns, and not parts of the observations.

    Raises:
        TrexError: `fields` names a column that does not exist, or the true reward is named as a feature.
    """

    def __init__(self, columns: Columns, options: ReadOptions) -> None:
        self.options = options
        self.columns = columns | {path.removeprefix("steps/"): columns[path] for path in columns if "/" in path}
        self.keys = find_role_keys(map(_find_group_name, self.columns))
        if {"rews", "acts", "indices"} & columns.keys() and self.keys.get(Role.TERMINATED) == "terminal":
            self.keys[Role.DONE] = self.keys.pop(Role.TERMINATED)  # imitation sets `terminal` at a time limit too
        stated, names = dict(options.fields), tuple(options.columns or ())
        stated_paths = sum(stated.values(), ())
        if missing := [path for path in stated_paths if not self._find_members([path])]:
            raise self.make_error(f"`fields` names {format_names(missing)}, which it does not have")
        reject_reward_columns((*names, *stated.get(Role.OBSERVATION, ())), stated)
        self.selects_arrays = Role.OBSERVATION not in stated and self._has_members(names)
        if self.selects_arrays:
            stated[Role.OBSERVATION] = names
            if self._has_members(next_names := tuple(f"next_{name}" for name in names)):
                stated.setdefault(Role.NEXT_OBSERVATION, next_names)
        if stated.get(Role.OBSERVATION) not in (None, (self.keys.get(Role.OBSERVATION),)):
            self.keys.pop(Role.NEXT_OBSERVATION, None)  # it belongs to the other observations
        paths = {role: (key,) for role, key in self.keys.items() if key not in stated_paths} | stated
        self.keys = {role: "+".join(keys) for role, keys in paths.items()}
        self.members = {role: self._find_members(keys) for role, keys in paths.items()}

    def __contains__(self, role: Role) -> bool:
        return role in self.keys

    def __getitem__(self, role: Role) -> Any:
        return self.columns[next(iter(self.members[role].values()))]

    def find_exclusion_reason(self, name: str, path: str | None = None) -> str | None:
        """Test whether a part of the observations is named as a reward, an action or a flag, at any depth.

        Args:
            name: An entry of `feature_names`, or a path within the observations.
            path: The path of that part within the source.

        Returns:
            The reason to exclude it, or None to keep it. With `options.columns`, only the true reward is excluded.
        """
        name = re.sub(r"\[\d+\]$", "", name)
        stated_roles = [role for role in self.options.fields if path in self.members[role].values()]
        roles = [*stated_roles, *map(get_role, (name, *re.split(r"[/.]", name)))]
        if not self.options.columns and _REWARD_WORD.search(normalize_name(name)):
            roles.append(Role.REWARD)
        excluded_roles = _REWARD_ROLES if self.options.columns else NON_FEATURE_ROLES
        reason = next((role.value for role in roles if role and role in excluded_roles), None)
        return "marks padding" if name.endswith("is_pad") else reason

    def make_error(self, problem: str) -> TrexError:
        """Create the error for columns whose roles are not identified.

        Args:
            problem: What is missing.

        Returns:
            The error, with the columns' structure and their likeliest roles.
        """
        columns = {path: column for path, column in self.columns.items() if not path.startswith("steps/")}
        stated = {role: keys for role, keys in self.options.fields.items() if self._has_members(keys)}
        used_keys = sum(stated.values(), ())
        suggested = {role: keys for role, keys in suggest_roles(columns).items() if keys[0] not in used_keys}
        return make_layout_error(problem, columns, suggested | stated)

    def _has_members(self, keys: Sequence[str]) -> bool:
        return bool(keys) and all(self._find_members([key]) for key in keys)

    def _find_members(self, keys: Sequence[str]) -> dict[str, str]:
        """Find the columns at or below `keys`. Several keys are the elements of a tuple."""
        members = {}
        for index, key in enumerate(keys):
            element, prefix = f"{TUPLE_KEY_PREFIX}{index}/" * (len(keys) > 1), f"{key}/".replace(".", "/")
            paths = [path for path in self.columns if f"{path}/".replace(".", "/").startswith(prefix)]
            for path in [key] if key in paths else paths:
                members[(element + path[len(prefix) :]).rstrip("/")] = path
        return members


def reject_reward_columns(columns: Iterable[str], paths: FieldPaths) -> None:
    """Check that the selected features do not include the true reward.

    Args:
        columns: The names of the features.
        paths: The `fields` option.

    Raises:
        TrexError: A column has the role of the reward or the return.
    """
    assigned = {normalize_name(path) for role in _REWARD_ROLES for path in paths.get(role, ())}
    for name in columns:
        if get_role(name) in _REWARD_ROLES or (normalize_name(name) in assigned and not name.isdigit()):
            raise TrexError(f"`{name}` is selected as a feature, but the true reward is never a feature. Remove it.")


def _find_group_name(path: str) -> str:
    """Return `observations` for a path such as `observations/hand` or `observations.state`, and else `path`."""
    prefixes = (path[: separator.start()] for separator in re.finditer(r"[/.]", path))
    return path if get_role(path) else next((name for name in prefixes if get_role(name) in _GROUP_ROLES), path)

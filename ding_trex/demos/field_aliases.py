"""The conventional names of arrays and columns, and the role that each name identifies."""

import re
import unicodedata
from collections.abc import Iterable
from enum import Enum
from functools import lru_cache


class Role(Enum):
    """The meaning of a field. Each value is the reason that `inspect` prints for excluding such a column."""

    OBSERVATION = "other observations"
    NEXT_OBSERVATION = "the next observation"
    ACTION = "the action"
    REWARD = "the reward"
    RETURN = "the return"
    SCORE = "the score"
    GRADE = "a grade"
    RANK = "the rank"
    SUCCESS = "an outcome"
    LENGTHS = "the episodes' lengths"
    SPLIT_INDICES = "the steps at which episodes begin"
    EPISODE = "the episode"
    START = "marks an episode's start"
    END = "marks an episode's last step"
    LAST = "marks an episode's last row"
    STEP = "the step"
    DONE = "marks a termination or truncation"
    TERMINATED = "marks a termination"
    TRUNCATED = "marks a truncation"
    WORKER = "the environment's index"


_ALIAS_LISTS = {
    Role.OBSERVATION: "observations observation obs obses ob states state frames images pixels",
    Role.NEXT_OBSERVATION: "next_observations next_observation next_obs next_obses obs_next new_obs obs_tp1 "
    "next_states next_state",
    Role.ACTION: "actions action acts acs act",
    Role.REWARD: "reward rewards rew rews true_reward env_reward step_reward next_reward episode_rewards",
    Role.RETURN: "episode_returns episode_return ep_rets ep_returns episode_reward total_reward",
    Role.SCORE: "returns return score scores",
    Role.GRADE: "stars star_rating rating ratings grade grades",
    Role.RANK: "ranks rank",
    Role.SUCCESS: "next_success success is_success",
    Role.LENGTHS: "lengths episode_lengths ep_lens ep_lengths traj_lengths traj_lens trajectory_lengths",
    Role.SPLIT_INDICES: "indices",
    Role.EPISODE: "episode episode_id episode_index episode_name ep traj traj_id trajectory trajectory_id "
    "episode_ids episode_idx episode_number episode_num episode_no ep_id eps_id traj_ids",
    Role.START: "episode_starts episode_start is_first new_episode",
    Role.END: "episode_terminals episode_ends episode_end end_of_episode",
    Role.LAST: "is_last",
    Role.STEP: "step t timestep time_step step_index frame frame_index timesteps step_id step_idx step_number",
    Role.DONE: "done dones is_done next_done",
    Role.TERMINATED: "terminated terminal terminals termination terminations is_terminal terminateds next_terminated",
    Role.TRUNCATED: "truncated timeout timeouts truncation truncations truncateds time_limit_truncated next_truncated",
    Role.WORKER: "env_id env_index env_idx worker worker_id",
}
ALIASES = {role: tuple(names.split()) for role, names in _ALIAS_LISTS.items()}
"""If a source has two aliases of one role, the one that is listed first is used."""
SCORE_ROLES = (Role.RETURN, Role.SCORE, Role.GRADE, Role.RANK)
FLAG_ROLES = (Role.DONE, Role.TERMINATED, Role.TRUNCATED)
BOUNDARY_ROLES = (Role.SPLIT_INDICES, Role.EPISODE, Role.START, Role.END, Role.LAST, Role.STEP, *FLAG_ROLES)
NON_FEATURE_ROLES = (Role.REWARD, Role.RETURN, Role.ACTION, Role.SUCCESS, Role.START, Role.END, Role.LAST, *FLAG_ROLES)
FIELD_NAMES = {role: role.name.lower() for role in Role if role.name.lower() in ALIASES[role]} | {
    Role.RETURN: "episode_return",
    Role.START: "episode_start",
    Role.END: "episode_end",
}
"""The name of each role in the `fields` option. Any alias is accepted too."""
_ROLE_BY_ALIAS = {alias: role for role, aliases in ALIASES.items() for alias in aliases}


@lru_cache(maxsize=4096)
def normalize_name(name: object) -> str:
    """Convert a name to snake case.

    Args:
        name: A key or column title, such as 'Episode ID' or 'episodeId'.

    Returns:
        The normalised name, such as 'episode_id'.
    """
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name))).strip("_").lower()


def normalize_text(text: str) -> str:
    """Normalise a cell for a case-insensitive comparison.

    Args:
        text: An id or a word.

    Returns:
        The text in Unicode form NFKC, case-folded, without trailing full stops and spaces.
    """
    return unicodedata.normalize("NFKC", text).casefold().rstrip(". ")


def get_role(name: object) -> Role | None:
    """Look up the role that a name identifies.

    Args:
        name: A key or column title, in any letter case.

    Returns:
        The role, or None if the name is not an alias.
    """
    return _ROLE_BY_ALIAS.get(normalize_name(name))


def get_natural_sort_key(name: object) -> list[str | int]:
    """Return the key that sorts `demo_2` before `demo_10`.

    Args:
        name: A key or column title.

    Returns:
        Its alternating text and numbers.
    """
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(name)))]


def format_names(names: Iterable[object], limit: int = 12) -> str:
    """Format names for a message.

    Args:
        names: The names.
        limit: The maximum number to show.

    Returns:
        The names in backticks, separated by commas.
    """
    quoted = [f"`{name}`" for name in names]
    return ", ".join(quoted[:limit]) + (", ..." if len(quoted) > limit else "")

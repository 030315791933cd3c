"""The messages for unknown `reward_model` keys and for invalid values."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

from ding_trex.errors import TrexError


def format_unknown_key(key: str, known_keys: Collection[str]) -> str:
    """Describe a key that does not exist.

    Args:
        key: The user's key.
        known_keys: The valid keys.

    Returns:
        A message with the most similar valid key, or else with all of them.
    """
    matches = difflib.get_close_matches(key, known_keys, n=1)
    hint = f"Did you mean `{matches[0]}`?" if matches else f"The keys are: {', '.join(known_keys)}."
    return f"unknown reward_model key `{key}`. {hint}"


def format_validation_error(details: Mapping[str, Any], known_keys: Collection[str]) -> str:
    """Describe one of pydantic's errors.

    Args:
        details: An item of `ValidationError.errors()`.
        known_keys: The fields of the model that raised it.

    Returns:
        A message with the key and the cause.
    """
    cause = details["msg"].removeprefix("Value error, ")
    if not details["loc"]:
        return cause
    key = details["loc"][0]
    if details["type"] == "extra_forbidden":
        return format_unknown_key(key, known_keys)
    if isinstance(details.get("ctx", {}).get("error"), TrexError):
        return f"reward_model key `{key}`: {cause}"
    return f"reward_model key `{key}` cannot be {details['input']!r}: {cause[0].lower()}{cause[1:]}."

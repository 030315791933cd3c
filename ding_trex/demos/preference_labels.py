"""The encodings of a pairwise preference label, and their conversion to outcomes."""

from collections.abc import Callable

import numpy as np

from ding_trex.errors import TrexError

LABEL_NAMES = (
    *("label", "labels", "choice", "preference", "preferences"),
    *("pref", "prefs", "preferred", "winner", "outcome"),
)
SIDE_NAMES = (("a", "b"), ("left", "right"), ("first", "second"), ("0", "1"), ("1", "2"))
WORSE_BETTER_NAMES = (("worse", "better"), ("loser", "winner"), ("rejected", "chosen"))
OUTCOME_BY_WORD = {
    **dict.fromkeys(("a", "left", "l", "first"), 0.0),
    **dict.fromkeys(("b", "right", "r", "second"), 1.0),
    **dict.fromkeys(("tie", "tied", "draw", "equal", "same", "="), 0.5),
    **dict.fromkeys(("skip", "skipped", "unsure", "incomparable"), np.nan),
}
_LABEL_HINT = "Use 1 if the second is better, 0 if the first is, and 0.5 for a tie."


def are_labels(values: np.ndarray) -> bool:
    """Test whether an array could hold numeric preference labels.

    Args:
        values: An array of any shape.

    Returns:
        True if every value is -1, 0, 0.5 or 1.
    """
    return values.dtype.kind in "biuf" and bool(np.isin(values, (-1, 0, 0.5, 1)).all())


def parse_outcomes(labels: np.ndarray, format_location: Callable[[int], str] = "pair {}".format) -> np.ndarray:
    """Convert numeric labels to outcomes.

    Args:
        labels: Shape (pairs,) or (pairs, 1), with outcomes or -1 for a tie; or one-hot rows of shape (pairs, 2).
        format_location: Names a row in an error message.

    Returns:
        Shape (pairs,): 1 if the second is better, 0 if the first is, and 0.5 for a tie.

    Raises:
        TrexError: A label is invalid, or -1 is ambiguous because no label is 0.
    """
    if labels.dtype.kind not in "biuf" or labels.shape[1:] not in ((), (1,), (2,)):
        raise TrexError(f"the labels are {labels.dtype} of shape {labels.shape}. {_LABEL_HINT}")
    rows = labels.astype(np.float64).reshape(len(labels), *labels.shape[1:] or (1,))
    is_one_hot = rows.shape[1] == 2
    is_valid = np.isin(rows, (0, 0.5, 1) if is_one_hot else (-1, 0, 0.5, 1)).all(axis=1)
    if not is_valid.all():
        row = int(is_valid.argmin())
        label = ", ".join(f"{value:g}" for value in rows[row])
        raise TrexError(f"{format_location(row)} has the label {label}. {_LABEL_HINT}")
    if is_one_hot:
        return (np.sign(rows[:, 1] - rows[:, 0]) + 1) / 2
    if (rows == -1).any() and not (rows == 0).any():
        location = format_location(int((rows == -1).argmax()))
        raise TrexError(f"{location} has the label -1 and none has 0, so -1 may be a tie or the first. {_LABEL_HINT}")
    return np.where(rows == -1, 0.5, rows)[:, 0]

"""Judges (preference oracles): their interface, and the two that are not interactive."""

import enum
import math
import numbers
import reprlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from ding_trex.callable_import import format_exception_location, import_callable
from ding_trex.errors import TrexError
from ding_trex.feedback.quality import RewardQuality
from ding_trex.rollout import Episode

PAGE_JUDGE = "page"
TRUE_RETURN_JUDGE = "true_return"


@dataclass(frozen=True)
class QueryEpisode:
    """One of the two episodes of a query. It carries neither a true nor a predicted return.

    Attributes:
        id: The episode's id in the demos.
        episode: A copy of its observations, and whether it terminated.
        clip_path: Its video file, if it has one.
    """

    id: str
    episode: Episode
    clip_path: Path | None


class JudgeCommand(enum.Enum):
    """A response of an interactive judge that is not a label."""

    UNDO = "undo"
    STOP = "stop"


class JudgeStatus(TypedDict, total=False):
    """The progress that an interactive judge displays.

    Attributes:
        label_count: The number of labels so far, skips included.
        skip_count: The number of skipped pairs.
        last_label: The newest label's episode `ids` and `outcome`, or None if there is no label.
        comparisons: A run's label budget.
        round_label_target: The `label_count` at which the current round ends.
        labels_path: The file to which the labels are written.
        quality: The latest fit's accuracy, status and formula.
        formula_legend: A definition of each word in the formula's table.
        query: The pending query as the page displays it, or None if there is none.
        review: The `key` and `timeout_seconds` of the pending offer to undo the last label, or None if there is none.
        busy_message: The work in progress between queries, or None if there is none.
        training: The run's progress: `step`, `step_limit`, and `next_round_step`, which is None after the last round.
        exit_reason: Why the command ends: the judge `finished`, the pairs are `exhausted`, or the policy is `trained`.
            It is unset after an interrupt or an error.
        is_closed: Whether the command has ended.
    """

    label_count: int
    skip_count: int
    last_label: dict[str, Any] | None
    comparisons: int
    round_label_target: int
    labels_path: str
    quality: RewardQuality
    formula_legend: dict[str, str]
    query: dict[str, Any] | None
    review: dict[str, Any] | None
    busy_message: str | None
    training: dict[str, int | None]
    exit_reason: Literal["finished", "exhausted", "trained"]
    is_closed: bool


class Judge(ABC):
    """A source of preference labels for pairs of episodes.

    Attributes:
        is_interactive: Whether a person responds. If so, clips are recorded and refits run in the background.
    """

    is_interactive = False

    @abstractmethod
    def compare(self, first: QueryEpisode, second: QueryEpisode) -> float | JudgeCommand | None:
        """Label a pair of episodes, blocking until the judge responds.

        Args:
            first: The episode that the page shows on the left.
            second: The episode that the page shows on the right.

        Returns:
            1 if `second` is better, 0 if `first` is, 0.5 for a tie, None to skip the pair, or a command.

        Raises:
            TrexError: The judge cannot produce a valid response.
        """

    def review_last_label(self) -> JudgeCommand | None:
        """Offer to undo a label that no query follows, blocking until the judge responds or a timeout expires.

        Returns:
            `JudgeCommand.UNDO`, or None to keep the label, which is the default.
        """
        return None

    def update_status(self, **status: Unpack[JudgeStatus]) -> None:  # noqa: B027
        """Update the displayed progress. This is thread-safe, and does nothing by default.

        Args:
            **status: The entries that changed. The others keep their values.
        """

    def close(self) -> None:  # noqa: B027
        """Release the judge's resources."""


class FunctionJudge(Judge):
    """A judge that calls the user's function with two `Episode` objects.

    Args:
        name: The function, as "module:function".
        launch_directory: A directory that is searched for the module before `sys.path`.

    Raises:
        TrexError: `name` is malformed, or the function cannot be imported.
    """

    def __init__(self, name: str, launch_directory: Path) -> None:
        if ":" not in name:
            raise TrexError(
                f'judge cannot be {name!r}. Use "{PAGE_JUDGE}", "{TRUE_RETURN_JUDGE}" or "module:function".'
            )
        self._name = name
        self._function = import_callable(name, launch_directory)

    def compare(self, first: QueryEpisode, second: QueryEpisode) -> float | None:
        """Call the function and validate its return value."""
        try:
            outcome = self._function(first.episode, second.episode)
        except Exception as error:
            location = format_exception_location(error)
            raise TrexError(f"the judge {self._name} raised {location}. Fix the function.") from None
        if outcome is None:
            return None
        if isinstance(outcome, numbers.Real | np.bool_) and outcome in (0, 0.5, 1):
            return float(outcome)
        raise TrexError(
            f"the judge {self._name} returned {reprlib.repr(outcome)}. It must return 1 if the second episode is "
            "better, 0 if the first is, 0.5 for a tie, or None to skip the pair."
        )


class SimulatedJudge(Judge):
    """A judge that prefers the higher true return, with label noise.

    Args:
        get_true_return: Maps an episode's id to its true return.
        label_noise_rate: The probability that a preference is flipped.
        seed: Determines, together with a pair's ids, whether its label is flipped. A resumed run gets the same labels.
    """

    def __init__(self, get_true_return: Callable[[str], float], label_noise_rate: float, seed: int) -> None:
        self._get_true_return = get_true_return
        self._label_noise_rate = label_noise_rate
        self._seed = seed

    def compare(self, first: QueryEpisode, second: QueryEpisode) -> float:
        """Label the pair by its true returns. Equal returns are a tie."""
        margin = self._get_true_return(second.id) - self._get_true_return(first.id)
        if not math.isfinite(margin):
            raise TrexError(
                f'judge="{TRUE_RETURN_JUDGE}" cannot compare episodes {first.id} and {second.id}: a true return is not '
                f'a finite number. Fix the environment\'s reward, or use judge="{PAGE_JUDGE}" or a function.'
            )
        rng = np.random.default_rng([self._seed, zlib.crc32(f"{first.id} {second.id}".encode())])
        if rng.random() < self._label_noise_rate:
            margin = -margin
        return float(0.5 + 0.5 * np.sign(margin))

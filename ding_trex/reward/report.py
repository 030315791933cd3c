"""The accuracy and diagnostics of a fit."""

from dataclasses import dataclass, field

SIGNIFICANCE_LEVEL = 0.02
"""A fit beats chance if its p-value is at most this."""
TARGET_ACCURACY = 0.85
"""The accuracy from which the ranking page has enough labels."""
UNFITTED_FORMS = ("constant", "given")
PROGRESS_FORM = "progress"
SIMILARITY_FORM = "similarity"
EXPERT_FORMS = (PROGRESS_FORM, SIMILARITY_FORM)
"""The forms that are fitted to successful episodes alone, so that the ranking's accuracy and test do not apply."""

_WEAK_ACCURACY = 0.7
_SMALLEST_PRINTED_P_VALUE = 0.005


@dataclass(frozen=True)
class FitReport:
    """The outcome of a fit. The fields' names are stored.

    Attributes:
        form: `terms`, `terms and network`, `network`, `constant`, `given` (a TOML file), or the `reward_form`.
            One of `EXPERT_FORMS` stands alone, or follows after ` and `.
        episodes: The number of episodes in the demos.
        accuracy: The fraction of random pairs of episodes that the reward orders correctly. See `accuracy_kind`.
        held_out: Whether `accuracy` is cross-validated.
        beats_chance: Whether the significance test has rejected a ranking that is independent of the observations.
        losses: A network's mean training loss in each epoch. Empty if none was trained. It may be unused.
        seed: The seed of the fit.
        notes: Messages about the data and the options.
        provisional: Whether it is an intermediate fit between preference queries, which has no warnings.
        p_value: An upper bound on the test's p-value. None if the reward was not fitted, or was stored without one.
        is_accuracy_estimated: Whether `accuracy` is the model's posterior expectation, and not a count.
        has_too_little_data: Whether the ranking is so small that even a correct one is rarely significant.
    """

    form: str
    episodes: int
    accuracy: float
    held_out: bool
    beats_chance: bool
    losses: list[float]
    seed: int
    notes: list[str] = field(default_factory=list)
    provisional: bool = False
    p_value: float | None = None
    is_accuracy_estimated: bool = False
    has_too_little_data: bool = False

    @property
    def accuracy_kind(self) -> str:
        """How `accuracy` was obtained: `held-out`, `estimated` or `training`."""
        if self.held_out:
            return "held-out"
        return "estimated" if self.is_accuracy_estimated else "training"

    def describe_failed_test(self) -> str | None:
        """Explain why the fit is not significant.

        Returns:
            One sentence without a final period, or None if the fit beats chance or has no p-value.
        """
        if self.beats_chance or self.p_value is None or self.form in EXPERT_FORMS:
            return None
        message = f"the fit is no better than chance (p = {self.p_value:.2g}, above {SIGNIFICANCE_LEVEL})"
        if self.has_too_little_data:
            message += (
                ", and the ranking is too small to show more. The test needs at least 10 distinct episodes in a full "
                "order, 5 winners among tied episodes, or 30 pairwise labels, and often twice as many"
            )
        return message

    @classmethod
    def create_unfitted(cls, form: str, episode_count: int = 0) -> "FitReport":
        """Create the report of a reward that was not fitted to a ranking.

        Args:
            form: One of `UNFITTED_FORMS`.
            episode_count: The number of demos that define its observations.

        Returns:
            A report with no evidence and no warnings.
        """
        return cls(form, episode_count, 0.5, held_out=False, beats_chance=False, losses=[], seed=0)

    def lines(self) -> list[str]:
        """Format the report.

        Returns:
            The form, the accuracy, the notes and the warnings, one per line.
        """
        if self.form in UNFITTED_FORMS:
            return [f"reward form: {self.form}"]
        if self.form in EXPERT_FORMS:
            return [f"reward form: {self.form}", *self.notes]
        accuracy = f"{self.accuracy_kind} ranking accuracy: {self.accuracy:.2f}"
        if self.beats_chance and self.p_value is not None:
            accuracy += f" (better than chance, p <= {max(self.p_value, _SMALLEST_PRINTED_P_VALUE):.2g})"
        return [
            f"reward form: {self.form}",
            accuracy,
            *self.notes,
            *(f"WARNING: {warning}" for warning in self.warnings()),
        ]

    def warnings(self) -> list[str]:
        """List the reasons to distrust the reward.

        Returns:
            A message if the fit is untested, no better than chance or weak, and otherwise an empty list.
        """
        if self.form in (*UNFITTED_FORMS, *EXPERT_FORMS) or self.provisional:
            return []
        if failure := self.describe_failed_test():
            return [f"{failure}: do not trust this reward"]
        if self.p_value is None and not self.held_out:
            return [f"none of the {self.episodes} episodes was held out, so the fit is untested"]
        if not self.beats_chance:
            return ["the fit is no better than chance on held-out episodes: do not trust this reward"]
        if self.accuracy < _WEAK_ACCURACY:
            return [f"the fit is weak: its {self.accuracy_kind} ranking accuracy is only {self.accuracy:.2f}"]
        return []

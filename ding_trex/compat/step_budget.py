"""A step budget in the config, for pipelines that accept one only as an argument."""

import math

import click

from ding_trex.errors import TrexError

_CLI_DEFAULT_STEPS = int(1e8)  # of `ding --env-step`
_PIPELINE_DEFAULT_STEPS = int(1e10)  # of the pipelines' `max_env_step`


class StepCount(int):
    """An environment step count that makes `collector.envstep >= max_env_step` test the run's own budget.

    The budget applies only if `max_env_step` has its default value. Any other comparison is that of an `int`.

    Args:
        env_step: The number of environment steps so far.
        budget: The number of environment steps at which the run ends.
    """

    budget: float

    def __new__(cls, env_step: int, budget: float = math.inf) -> "StepCount":
        count = super().__new__(cls, env_step)
        count.budget = budget
        return count

    def __ge__(self, other: float) -> bool:
        is_default = other in (_CLI_DEFAULT_STEPS, _PIPELINE_DEFAULT_STEPS)
        return int(self) >= (self.budget if is_default else other)


def get_requested_steps(max_env_step: float | None, *, from_cli: bool) -> float | None:
    """Return the step budget that the user gave at launch.

    Args:
        max_env_step: The pipeline's argument of that name.
        from_cli: Whether the `ding` command called the pipeline.

    Returns:
        `max_env_step`, or None if it is a default.

    Raises:
        TrexError: The user gave a value below 1.
    """
    if from_cli:
        source = click.get_current_context().get_parameter_source("env_step")
        is_explicit = source is not click.core.ParameterSource.DEFAULT
    else:
        is_explicit = max_env_step not in (None, _PIPELINE_DEFAULT_STEPS)
    if not is_explicit:
        return None
    if max_env_step is None or not max_env_step >= 1:
        parameter = "--env-step" if from_cli else "max_env_step"
        raise TrexError(f"{parameter} cannot be {max_env_step}. Give a number from 1.")
    return max_env_step

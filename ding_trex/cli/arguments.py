"""The arguments and options that several commands share."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ding_trex.errors import TrexError, add_error_context

if TYPE_CHECKING:
    from ding_trex.demos import Demos
    from ding_trex.experiment.evaluate.scoring import Scorer

MAX_SEED = 2**31
PATH = click.Path(path_type=Path)
POSITIVE_INTEGER = click.IntRange(min=1)


def parse_step_count(text: str) -> int:
    """Parse a number of environment steps as `ding` does.

    Args:
        text: A number, which may be in scientific notation, such as `1e6`.

    Returns:
        The number, rounded down.

    Raises:
        ValueError: `text` is not a finite number of at least 1.
    """
    if not 1 <= float(text) < math.inf:
        raise ValueError(f"{text} is not a finite number of steps of at least 1.")
    return int(float(text))


def require_ranking(demos: "Demos", demo_paths: tuple[Path, ...], ranking_path: Path | None) -> None:
    """Check that demos have a ranking with at least one strict preference.

    Args:
        demos: The loaded demos.
        demo_paths: The files that they were loaded from.
        ranking_path: The value of `--ranking`.

    Raises:
        TrexError: There is no such ranking. The message names `ranking_path` if it is given, and else `demo_paths`.
    """
    with add_error_context(ranking_path or format_paths(demo_paths)):
        demos.require_ranking()


def resolve_reward_path(path: Path) -> Path:
    """Locate the reward that an argument names.

    Args:
        path: A saved reward, a TOML file or a run directory.

    Returns:
        The directory of a run's reward, and otherwise `path`.

    Raises:
        TrexError: `path` is a run without a learned reward.
    """
    from ding_trex import runs

    if not (path / runs.CONFIG).is_file():
        return path
    if not (path / runs.REWARD).is_dir():
        raise TrexError(f"{path}: this run has no learned reward. Pass a T-REX run or a saved reward.")
    return path / runs.REWARD


def format_paths(paths: tuple[Path, ...]) -> str:
    """Format paths for a message.

    Args:
        paths: The values of a variadic argument.

    Returns:
        The paths, separated by commas.
    """
    return ", ".join(map(str, paths))


def _import_scorer(_context: click.Context, _parameter: click.Parameter, name: str | None) -> "Scorer | None":
    if not name:
        return None
    from ding_trex.experiment.evaluate.scoring import Scorer

    return Scorer.from_import_path(name)


run_argument = click.argument("run", type=PATH)
demos_argument = click.argument("demo_paths", metavar="DEMOS...", type=PATH, nargs=-1, required=True)
seed_option = click.option("--seed", type=click.IntRange(0, MAX_SEED), default=0, show_default=True)
allow_import_option = click.option(
    "--allow-import", is_flag=True, help="Import the functions that the reward names, which runs their modules' code."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
ranking_option = click.option(
    "--ranking",
    "ranking_path",
    type=PATH,
    metavar="FILE|expert|success|files|time",
    help="Overrides the demos' own ranking. With expert, all episodes do the task well. "
    "The others prefer successes, later files and later episodes.",
)
episodes_option = click.option(
    "--episodes",
    "episode_count",
    type=POSITIVE_INTEGER,
    default=100,
    show_default=True,
    help="Evaluation episodes per run.",
)
columns_option = click.option("--columns", metavar="A,B,C", help="The features in this order, by name or position.")
fields_option = click.option(
    "--fields",
    metavar="ROLE=PART,...",
    help="Which key, column or position is what, as in observation=0,reward=2,next_observation=3,done=4.",
)
step_limit_option = click.option(
    "--step-limit", type=POSITIVE_INTEGER, help="The episode time limit, for files without termination flags."
)
score_option = click.option(
    "--score",
    "scorer",
    metavar="MODULE:FUNCTION",
    callback=_import_scorer,
    help="Score each episode with this function instead of the true return.",
)

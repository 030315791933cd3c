"""The commands that apply rewards to recorded episodes."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ding_trex.cli.arguments import (
    PATH,
    allow_import_option,
    columns_option,
    demos_argument,
    fields_option,
    format_paths,
    json_option,
    ranking_option,
    require_ranking,
    resolve_reward_path,
    step_limit_option,
)
from ding_trex.console import logger
from ding_trex.errors import add_error_context

if TYPE_CHECKING:
    from ding_trex.demos import Demos


@click.command("audit")
@click.argument("reward_paths", metavar="REWARD...", type=PATH, nargs=-1, required=True)
@click.option(
    "--demos", "demo_paths", type=PATH, multiple=True, required=True, help="Ranked episodes. Repeat it for more files."
)
@ranking_option
@click.option("--out", "plot_path", type=PATH, help="Plot predicted against true return, in a .png, .svg or .pdf file.")
@click.option(
    "--top",
    "disagreement_count",
    type=click.IntRange(min=0),
    default=5,
    show_default=True,
    help="The number of misranked episodes to list for each reward.",
)
@columns_option
@fields_option
@step_limit_option
@allow_import_option
@json_option
def audit_command(
    reward_paths: tuple[Path, ...],
    demo_paths: tuple[Path, ...],
    ranking_path: Path | None,
    plot_path: Path | None,
    disagreement_count: int,
    allow_import: bool,
    as_json: bool,
    **read_options: Any,
) -> None:
    """Compare rewards with ranked episodes. Each REWARD is a saved reward, a TOML file or a run."""
    from ding_trex.experiment.audit.analysis import audit_rewards
    from ding_trex.experiment.audit.text import format_audit
    from ding_trex.reward.model import load_reward

    if plot_path:
        from ding_trex.experiment.audit import plot  # matplotlib is slow to import

        plot.require_plot_path(plot_path)
    rewards = {str(path): load_reward(resolve_reward_path(path), allow_import=allow_import) for path in reward_paths}
    demos = _load_imputed_demos(demo_paths, ranking_path, **read_options)
    require_ranking(demos, demo_paths, ranking_path)
    with add_error_context(format_paths(demo_paths)):
        audit = audit_rewards(rewards, demos, disagreement_count)
    if plot_path:
        plot.write_plot(audit, demos, plot_path)
        logger.info(f"saved the plot in {plot_path}")
    click.echo(json.dumps(audit) if as_json else format_audit(audit))


@click.command("score")
@click.argument("reward_path", metavar="REWARD", type=PATH)
@demos_argument
@click.option("--per-step", is_flag=True, help="Give each step's reward and each term's part in it, for offline RL.")
@click.option("--out", "output_path", type=PATH, help="The .csv or .parquet file to write.  [default: print CSV]")
@columns_option
@fields_option
@step_limit_option
@allow_import_option
def score_command(
    reward_path: Path,
    demo_paths: tuple[Path, ...],
    per_step: bool,
    output_path: Path | None,
    allow_import: bool,
    **read_options: Any,
) -> None:
    """Compute each episode's predicted return. REWARD is a saved reward, a TOML file or a run."""
    from ding_trex.experiment.audit import tables
    from ding_trex.reward.model import load_reward

    if output_path:
        tables.require_table_path(output_path)
    reward = load_reward(resolve_reward_path(reward_path), allow_import=allow_import)
    demos = _load_imputed_demos(demo_paths, **read_options)
    iterate_table = tables.iterate_step_table if per_step else tables.iterate_episode_table
    with add_error_context(format_paths(demo_paths)):
        tables.write_table(iterate_table(reward, demos), output_path)
    if output_path:
        click.echo(f"saved {demos.steps.sum() if per_step else len(demos):,} rows in {output_path}")


def _load_imputed_demos(demo_paths: tuple[Path, ...], ranking_path: Path | None = None, **read_options: Any) -> "Demos":
    """Load episodes, and impute missing-value codes and outliers as a fit does."""
    from ding_trex.demos import load_demos
    from ding_trex.reward.outliers import impute_outliers

    demos, notes = impute_outliers(load_demos(demo_paths, ranking_path, **read_options))
    for note in notes:
        logger.info(note)
    return demos

"""The commands that set up a task, and record, inspect and rank its demos."""

import json
import math
import re
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from ding_trex.cli.arguments import (
    PATH,
    POSITIVE_INTEGER,
    columns_option,
    demos_argument,
    fields_option,
    format_paths,
    json_option,
    parse_step_count,
    ranking_option,
    require_ranking,
    seed_option,
    step_limit_option,
)
from ding_trex.console import logger
from ding_trex.errors import TrexError
from ding_trex.files import require_unused_path, write_atomically, write_text


@click.command("init")
@click.argument("directory", metavar="DIR", type=PATH)
@click.option("--env", "env_id", metavar="ID", help="Write a config for this environment instead.")
@click.option("--library", type=click.Choice(["gymnasium", "gym", "envpool"]), help="[default: the first that has ID]")
def init_command(directory: Path, env_id: str | None, library: str | None) -> None:
    """Copy the bundled configs and demos into DIR, or write a config for your own environment."""
    paths = [_write_starter_config(directory, env_id, library)] if env_id else _copy_bundled_tasks(directory)
    click.echo("\n".join(map(str, paths)))


@click.command("demos")
@click.argument("config_path", metavar="CONFIG", type=PATH)
@click.option("--out", "output_path", type=PATH, required=True, help="The .npz file to write.")
@click.option(
    "--checkpoints",
    "checkpoint_directory",
    type=PATH,
    help="Roll out this run's checkpoints instead of training a demonstrator.",
)
@click.option(
    "--env-step",
    type=parse_step_count,
    metavar="N",
    help="Train the demonstrator for N steps.  [default: 4% of the config's max_env_step]",
)
@click.option(
    "--stages",
    "checkpoint_count",
    type=POSITIVE_INTEGER,
    default=9,
    show_default=True,
    help="The number of checkpoints to roll out.",
)
@click.option(
    "--episodes",
    "episodes_per_checkpoint",
    type=POSITIVE_INTEGER,
    default=12,
    show_default=True,
    help="Episodes per checkpoint.",
)
@click.option("--max-return", type=float, default=math.inf, help="Keep only episodes with at most this return.")
@click.option("--rank-by", type=click.Choice(["return", "time"]), default="return", show_default=True)
@click.option(
    "--clips/--no-clips", "record_clips", default=True, show_default=True, help="Record a clip of every episode."
)
@seed_option
def demos_command(
    config_path: Path, output_path: Path, checkpoint_directory: Path | None, seed: int, **options: Any
) -> None:
    """Record ranked demos from the checkpoints of a demonstrator that is trained with CONFIG."""
    from ding_trex.demos import summarize_demos
    from ding_trex.experiment.record.record_demos import DemoOptions, record_demos
    from ding_trex.experiment.record.record_episodes import require_unused_demo_paths, save_demos_with_clips
    from ding_trex.plugin.configs import load_configs

    require_unused_demo_paths(output_path)
    demos, episodes = record_demos(load_configs(config_path), DemoOptions(**options), seed, checkpoint_directory)
    message = save_demos_with_clips(demos, episodes, output_path)
    if returns := summarize_demos(demos)["returns"]:
        message += f"; returns: {_format_summary_value(returns)}"
    click.echo(message)


@click.command("inspect")
@demos_argument
@ranking_option
@columns_option
@fields_option
@step_limit_option
@json_option
def inspect_command(
    demo_paths: tuple[Path, ...], ranking_path: Path | None, as_json: bool, **read_options: Any
) -> None:
    """Validate and summarise demos and their ranking."""
    from ding_trex.demos import RANKING_HINT, load_demos, summarize_demos

    demos = load_demos(demo_paths, ranking_path, **read_options)
    if demos.ranking is None:
        logger.info(f"{format_paths(demo_paths)}: there is no ranking. {RANKING_HINT}")
    elif not demos.get_expert_mask().any():
        try:
            require_ranking(demos, demo_paths, ranking_path)
        except TrexError as error:  # only a fit needs a strict preference
            logger.info(str(error))
    summary = summarize_demos(demos)
    click.echo(json.dumps(summary) if as_json else _format_summary(summary))


@click.command("rank")
@demos_argument
@click.option(
    "--out",
    "output_path",
    type=PATH,
    required=True,
    help="The table of preference labels, for --ranking. Pass it again to resume.",
)
@click.option(
    "--videos", "video_directory", type=PATH, metavar="DIR", help="A directory with your own video of each episode."
)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any free port]")
@columns_option
@fields_option
@step_limit_option
def rank_command(
    demo_paths: tuple[Path, ...], output_path: Path, video_directory: Path | None, port: int, **read_options: Any
) -> None:
    """Label pairs of episodes with your preference, on a local web page."""
    from ding_trex.feedback.rank import rank_episodes

    rank_episodes(demo_paths, output_path, video_directory, port, **read_options)


def _write_starter_config(directory: Path, env_id: str, library: str | None) -> Path:
    from ding_trex.configs import starter

    env_name = re.sub(r"[^a-z0-9]+", "_", env_id.rpartition(":")[2].lower())
    config_path = directory / f"{env_name}_config.py"
    require_unused_path(config_path)
    write_text(config_path, starter.generate_config_source(env_id, library))
    return config_path


def _copy_bundled_tasks(directory: Path) -> list[Path]:
    """Copy every task's configs and demos, or nothing if any destination exists. Return the destinations."""
    root = Path(str(files("ding_trex.configs")))
    sources = sorted([*root.glob("*/*_config.py"), *root.glob("*/*.npz")])
    destinations = [directory / source.relative_to(root) for source in sources]
    for destination in destinations:
        require_unused_path(destination)
    for source, destination in zip(sources, destinations, strict=True):
        with write_atomically(destination) as temporary_path:
            if source.suffix == ".py":
                config_text = _localize_paths(source.read_text(encoding="utf-8"), source.parent.name)
                temporary_path.write_text(config_text, encoding="utf-8")
            else:
                shutil.copyfile(source, temporary_path)
    return destinations


def _localize_paths(config_text: str, task_name: str) -> str:
    """Make a bundled config read the copies of its task's files instead of the installed ones."""
    config_text = config_text.replace(f'shipped("{task_name}/', 'resolve_from_config("')
    return config_text.replace(", shipped\n", "\nfrom ding_trex.configs.paths import resolve_from_config\n")


def _format_summary(summary: dict[str, Any]) -> str:
    """Format the result of `summarize_demos` as a table, with a row for each entry and for each excluded column."""
    from tabulate import tabulate

    rows = []
    for key, value in summary.items():
        label = key.replace("_", " ")
        if key == "left_out" and value:
            rows += [(label, f"{column}: {reason}") for column, reason in value.items()]
        elif value is not None:
            rows.append((label, _format_summary_value(value)))
    return tabulate(rows, tablefmt="plain", disable_numparse=True)


def _format_summary_value(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {number:g}" for name, number in value.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

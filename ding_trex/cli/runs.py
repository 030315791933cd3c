"""The commands that resume, evaluate, record, export and compare runs."""

import json
import sys
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ding_trex.cli.arguments import (
    MAX_SEED,
    PATH,
    POSITIVE_INTEGER,
    episodes_option,
    json_option,
    parse_step_count,
    run_argument,
    score_option,
    seed_option,
)
from ding_trex.errors import TrexError
from ding_trex.experiment.report.destination import require_replaceable_report

if TYPE_CHECKING:
    from ding_trex.experiment.evaluate.scoring import Scorer

_DEFAULT_DEMO_EPISODE_COUNT = 20
_DEFAULT_VIDEO_EPISODE_COUNT = 3


@click.command("resume")
@run_argument
@click.option(
    "--env-step", type=parse_step_count, metavar="N", help="Stop at this step.  [default: the run's own limit]"
)
def resume_command(run: Path, env_step: int | None) -> None:
    """Continue an interrupted RUN from its latest checkpoint, in a new directory beside it."""
    from ding_trex import runs
    from ding_trex.runs.directory import remove_timestamp
    from ding_trex.runs.lock import lock_run

    run = run.resolve()
    compiled_config = runs.read_config(run)
    if runs.is_finished(run):
        raise TrexError(f"{run}: this run has finished. Score it with `ding-trex evaluate`.")
    with lock_run(runs.require_resumable(run)):  # the new run checks again, after DI-engine's slow import
        max_env_step = env_step or runs.read_checkpoint(run / runs.LATEST)["trex"]["step_limit"]

    from ding_trex.compat.configs import split_config
    from ding_trex.plugin.configs import launch

    main_config, create_config = split_config(compiled_config)
    main_config.update(resume=str(run), exp_name=remove_timestamp(run.name))
    with chdir(run.parent):
        launch(main_config, create_config, compiled_config.seed, max_env_step)


@click.command("evaluate")
@run_argument
@episodes_option
@score_option
@seed_option
@json_option
def evaluate_command(run: Path, episode_count: int, scorer: "Scorer | None", seed: int, as_json: bool) -> None:
    """Measure the true return of RUN's final policy on distinct new episodes."""
    from ding_trex.experiment.evaluate.scoring import evaluate_run, format_episode_statistics

    statistics = evaluate_run(run, episode_count, seed, scorer)
    click.echo(json.dumps(statistics) if as_json else format_episode_statistics(statistics))


@click.command("play")
@run_argument
@click.option(
    "--out", "demos_path", type=PATH, help="Write unranked episodes to this .npz file, with their clips beside it."
)
@click.option("--video", "video_path", type=PATH, help="Write the episodes to this .mp4 or .webm file.")
@click.option(
    "--episodes",
    "episode_count",
    type=POSITIVE_INTEGER,
    help=f"[default: {_DEFAULT_DEMO_EPISODE_COUNT} with --out, else {_DEFAULT_VIDEO_EPISODE_COUNT}]",
)
@click.option("--explore", is_flag=True, help="Sample actions as in training, so that episodes vary more.")
@seed_option
def play_command(
    run: Path, demos_path: Path | None, video_path: Path | None, episode_count: int | None, explore: bool, seed: int
) -> None:
    """Record RUN's final policy, as a video or as episodes to rank."""
    if not (demos_path or video_path):
        raise TrexError("no output was given. Pass --video FILE to watch the episodes, or --out FILE to rank them.")
    from ding_trex.experiment.record.record_episodes import record_episodes

    episode_count = episode_count or (_DEFAULT_DEMO_EPISODE_COUNT if demos_path else _DEFAULT_VIDEO_EPISODE_COUNT)
    click.echo("\n".join(record_episodes(run, episode_count, demos_path, video_path, seed=seed, explore=explore)))


@click.command("export")
@run_argument
@click.option("--out", "output_path", type=PATH, required=True, help="The .onnx file to write.")
def export_command(run: Path, output_path: Path) -> None:
    """Write RUN's final policy as ONNX, with its normalisation and action scaling."""
    from ding_trex.experiment.export.onnx_export import export_onnx

    click.echo(f"{output_path}: {export_onnx(run, output_path)}")


@click.command("compare")
@click.argument("config_path", metavar="CONFIG", type=PATH)
@click.option("--seeds", "seed_list", default="0,1,2", show_default=True, help="Each arm is run once per seed.")
@click.option(
    "--out",
    "output_directory",
    type=PATH,
    required=True,
    help="The directory for runs and results. Pass it again to resume.",
)
@click.option(
    "--env-step", type=parse_step_count, metavar="N", help="Steps per run.  [default: the config's max_env_step]"
)
@episodes_option
@score_option
@click.option(
    "--controls", "include_controls", is_flag=True, help="Add a random ranking, constant rewards and the paper's form."
)
@click.option(
    "--parallel", "max_parallel_jobs", type=POSITIVE_INTEGER, help="Concurrent runs.  [default: one per core]"
)
@click.option("--scheduler", "scheduler_address", metavar="ADDRESS", help="Run on this Dask cluster.")
def compare_command(
    config_path: Path, seed_list: str, output_directory: Path, scorer: "Scorer | None", **options: Any
) -> None:
    """Run the T-REX CONFIG and its true-reward baseline over several seeds, and write a report."""
    seeds = _parse_seeds(seed_list)
    require_replaceable_report(output_directory)
    from ding_trex.experiment.compare.comparison import run_comparison
    from ding_trex.experiment.report.load_results import rescore_results
    from ding_trex.experiment.report.output import write_report

    results = run_comparison(config_path, seeds, output_directory, **options)
    if scorer:
        results = rescore_results(results, output_directory, scorer)
    click.echo(write_report(results, config_path.name, output_directory))
    if any("error" in result for result in results):
        sys.exit(1)


@click.command("report")
@click.argument("directory", metavar="DIR", type=PATH)
@episodes_option
@score_option
def report_command(directory: Path, episode_count: int, scorer: "Scorer | None") -> None:
    """Write results.json and report.html for the finished runs below DIR."""
    require_replaceable_report(directory)
    from ding_trex.experiment.report.load_results import load_results
    from ding_trex.experiment.report.output import write_report

    click.echo(write_report(load_results(directory, episode_count, scorer), directory.resolve().name, directory))


def _parse_seeds(seed_list: str) -> list[int]:
    """Parse integers that are separated by commas or spaces, and drop duplicates."""
    tokens = seed_list.replace(",", " ").split()
    if not tokens or not all(token.isdecimal() and int(token) < MAX_SEED for token in tokens):
        raise TrexError(f"cannot parse --seeds {seed_list}. List integers from 0 to {MAX_SEED - 1}, as in 0,1,2.")
    return list(dict.fromkeys(map(int, tokens)))

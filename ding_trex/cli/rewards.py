"""The commands that fit and explain a reward."""

from pathlib import Path
from typing import Any

import click

from ding_trex.cli.arguments import (
    PATH,
    allow_import_option,
    columns_option,
    demos_argument,
    fields_option,
    format_paths,
    ranking_option,
    resolve_reward_path,
    seed_option,
    step_limit_option,
)
from ding_trex.errors import TrexError, add_error_context
from ding_trex.files import require_unused_path


@click.command("fit")
@demos_argument
@click.option("--out", "output_directory", type=PATH, required=True, help="The directory to save the reward in.")
@ranking_option
@columns_option
@fields_option
@step_limit_option
@seed_option
@click.option("--set", "assignments", metavar="KEY=VALUE", multiple=True, help="Set a reward_model key.")
def fit_command(
    demo_paths: tuple[Path, ...],
    output_directory: Path,
    ranking_path: Path | None,
    seed: int,
    assignments: tuple[str, ...],
    **read_options: Any,
) -> None:
    """Fit a reward to ranked or expert demos, and save it."""
    from ding_trex.demos import load_demos
    from ding_trex.learning.fitting import fit
    from ding_trex.reward.options import FitOptions

    require_unused_path(output_directory)
    options = dict(map(_parse_assignment, assignments))
    seed = options.pop("seed", seed)
    FitOptions.parse(options).load_terms()  # reports an invalid key or file before the demos are loaded
    demos = load_demos(demo_paths, ranking_path, **read_options)
    with add_error_context(ranking_path or format_paths(demo_paths)):
        demos.require_supervision()
    reward = fit(demos, seed, **options)
    reward.save(output_directory)
    click.echo("\n".join([reward.explain(), *reward.report.lines(), f"saved in {output_directory}"]))


@click.command("explain")
@click.argument("path", type=PATH)
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "toml"]),
    default="table",
    show_default=True,
    help="With toml, print the whole formula as an editable file.",
)
@click.option("--all", "all_terms", is_flag=True, help="Give every term its own row, with its exact expression.")
@click.option("--image", "image_path", type=PATH, help="Save a PNG file that shows each image feature on a frame.")
@allow_import_option
def explain_command(
    path: Path, output_format: str, all_terms: bool, image_path: Path | None, allow_import: bool
) -> None:
    """Print the formula of the saved reward, the TOML file or the run at PATH."""
    from ding_trex.reward.model import read_reward

    path = resolve_reward_path(path)
    reward = read_reward(path, allow_import)
    if image_path:
        from ding_trex.features.illustration import save_sheet

        save_sheet(reward.feature_map.illustrations, image_path)
    if output_format == "table":
        click.echo(reward.explain(all_terms=all_terms))
        return
    with add_error_context(path):
        click.echo(reward.to_toml().encode(), nl=False)  # TOML is UTF-8 in every locale


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    """Parse `KEY=VALUE`, where the value is YAML."""
    import yaml

    message = f"cannot parse --set {assignment}. Write KEY=VALUE, as in num_snippets=1000 or hidden_sizes=[64,64]."
    key, separator, value = assignment.partition("=")
    if not separator:
        raise TrexError(message)
    try:
        return key.strip(), yaml.safe_load(value)
    except yaml.YAMLError:
        raise TrexError(message) from None

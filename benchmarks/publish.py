"""Publishes the records of `benchmarks.results`: `python -m benchmarks.publish --help`."""

from pathlib import Path

import click

from benchmarks import REPOSITORY_ROOT, sections
from benchmarks.learning_curves import plot_learning_curves
from benchmarks.provenance import format_provenance, require_publishable
from benchmarks.records import Record, read_records, select_records, write_published_records
from benchmarks.sections import calibration, ranked
from benchmarks.tables import fill_page, join_paragraphs

DEFAULT_WORK_DIRECTORY = REPOSITORY_ROOT / "runs/results"
RECORDS_PATH = "benchmarks/results.jsonl"
FIGURE_PATH = "docs/learning-curves.png"
_FIGURE_LINK = "![True return against environment steps, beside true-reward PPO and the best demo]({})"
_FIGURE_DPI = 130
_SUMMARY_CAPTION = (
    "The best demo scores 0, and PPO on the true reward scores 1. Each figure is the interquartile mean (IQM) over all "
    "runs, and brackets give its 95% bootstrap interval over tasks."
)


def format_pages(records: list[Record], root: Path, has_figure: bool) -> dict[str, str]:
    """Fill in the generated blocks of the pages, without writing them.

    Args:
        records: The protocol's records.
        root: The root of the repository.
        has_figure: Whether the pages link to the learning curves.

    Returns:
        The new text of each page, by its path relative to `root`.
    """

    def format_link(path: str) -> str:
        return _FIGURE_LINK.format(path) if has_figure else ""

    blocks, summary = sections.format_blocks(records), ranked.format_summary(records)
    calibration_provenance = format_provenance(select_records(records, section=calibration.SECTION))
    calibration_block = join_paragraphs(blocks.pop(calibration.SECTION), calibration_provenance)
    blocks |= {"provenance": format_provenance(records), "curves": format_link(Path(FIGURE_PATH).name)}
    blocks_by_page = {
        "README.md": {"results": join_paragraphs(format_link(FIGURE_PATH), summary, summary and _SUMMARY_CAPTION)},
        "docs/results.md": blocks,
        "docs/calibration.md": {calibration.SECTION: calibration_block},
    }
    return {page: fill_page(root / page, page_blocks) for page, page_blocks in blocks_by_page.items()}


def publish_records(records: list[Record], root: Path = REPOSITORY_ROOT) -> None:
    """Replace the published records, all tables and the figure.

    Args:
        records: The protocol's records.
        root: The root of the repository.

    Raises:
        click.ClickException: The records fail `require_publishable`, or a page lacks a marker. No file is changed.
    """
    require_publishable(records)
    figure = plot_learning_curves(records)
    for page, text in format_pages(records, root, has_figure=figure is not None).items():
        (root / page).write_text(text)
    write_published_records(root / RECORDS_PATH, records)
    (root / FIGURE_PATH).unlink(missing_ok=True)
    if figure:
        figure.savefig(root / FIGURE_PATH, dpi=_FIGURE_DPI)


@click.command()
@click.option(
    "--work",
    "source_paths",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    default=[DEFAULT_WORK_DIRECTORY],
    help=f"A work directory of `benchmarks.results`, or {RECORDS_PATH}. A later one replaces the tasks that it has.",
)
def main(source_paths: tuple[Path, ...]) -> None:
    """Write the records, the tables of README.md, docs/results.md and docs/calibration.md, and the learning curves."""
    records = read_records(*source_paths)
    publish_records(records)
    click.echo(f"Published {len(records)} records.")


if __name__ == "__main__":
    main()

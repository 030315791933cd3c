"""The records of finished jobs: one JSON file for each in a work directory, and one JSON Lines file when published."""

import json
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

from ding_trex.files import write_text

RECORDS_DIRECTORY = "records"  # in a work directory
_SIGNIFICANT_DIGITS = 5

type Record = dict[str, Any]


def write_record(path: Path, record: Record) -> None:
    """Write a record atomically, with its floats rounded.

    Args:
        path: The JSON file, whose directory is created if necessary.
        record: Python or NumPy scalars, in dicts and lists.
    """
    text = json.dumps(record, default=lambda scalar: scalar.item())
    rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.{_SIGNIFICANT_DIGITS}g}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, json.dumps(rounded))


def write_published_records(path: Path, records: Iterable[Record]) -> None:
    """Replace the JSON Lines file at `path` with `records`."""
    write_text(path, "".join(json.dumps(record) + "\n" for record in records))


def read_records(*paths: Path) -> list[Record]:
    """Read all records.

    Args:
        *paths: Work directories, or published JSON Lines files. A missing path has no records. The records of a task
            of a section come from the last path that has any.

    Returns:
        The records, sorted by section, task, arm and seed.
    """
    records_by_task: dict[tuple[str, str], list[Record]] = {}
    for path in paths:
        if path.is_file():
            lines = path.read_text().splitlines()
        else:
            lines = [file.read_text() for file in (path / RECORDS_DIRECTORY).glob("[!.]*.json")]
        records_by_task |= group_by_task(map(json.loads, lines))
    return sorted(chain.from_iterable(records_by_task.values()), key=itemgetter("section", "task", "arm", "seed"))


def group_by_task(records: Iterable[Record]) -> dict[tuple[str, str], list[Record]]:
    """Group records by their section and task."""
    groups = defaultdict(list)
    for record in records:
        groups[record["section"], record["task"]].append(record)
    return groups


def select_records(records: Iterable[Record], **fields: Any) -> list[Record]:
    """Filter records by equality.

    Args:
        records: The records.
        **fields: The required value of each named field.

    Returns:
        The matching records, in their order.
    """
    return [record for record in records if all(record[name] == value for name, value in fields.items())]

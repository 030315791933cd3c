"""The commit, the library versions and the hardware of a measurement, and the checks before it is published."""

import os
import platform
import re
import subprocess
from collections import Counter
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import click

from benchmarks import REPOSITORY_ROOT
from benchmarks.protocol import FIRST_SEED
from benchmarks.records import Record, group_by_task, select_records

DIRTY_SUFFIX = "-dirty"
# Publishing changes only docs and records, so it does not make a checkout dirty.
_CODE_PATHSPECS = ("ding_trex", "configs", "benchmarks", ":!benchmarks/*.jsonl")
_CORE_DISTRIBUTIONS = ("DI-engine", "torch", "numpy", "scipy", "gym", "gymnasium", "envpool")
_OPTIONAL_DISTRIBUTIONS = ("ale-py", "mujoco", "MinAtar", "highway-env", "stable-baselines3", "sbx-rl", "jax")


def read_commit(checkout: Path = REPOSITORY_ROOT) -> str:
    """Identify the code in a checkout.

    Args:
        checkout: The root of a git working tree.

    Returns:
        The abbreviated hash of HEAD, followed by `DIRTY_SUFFIX` if the code has uncommitted or untracked changes.
    """

    def run_git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=checkout, text=True).strip()

    is_dirty = bool(run_git("status", "--porcelain", "--", *_CODE_PATHSPECS))
    return run_git("rev-parse", "--short=7", "HEAD") + (DIRTY_SUFFIX if is_dirty else "")


def collect_provenance() -> Record:
    """Return the `commit`, the `versions` of Python and of the installed libraries, and the `hardware`."""
    versions = {"Python": platform.python_version()}
    for name in (*_CORE_DISTRIBUTIONS, *_OPTIONAL_DISTRIBUTIONS):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    cpu_info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    hardware = f"{match[1] if match else platform.machine()} with {os.cpu_count()} cores"
    return {"commit": read_commit(), "versions": versions, "hardware": hardware}


def require_publishable(records: list[Record]) -> None:
    """Check that all records come from the protocol, and those of each task of a section from one clean commit.

    Args:
        records: The records to publish.

    Raises:
        click.ClickException: There is no record, a task's commits differ or are dirty, or a run had a tuning seed,
            reward options or a step limit.
    """
    if not records:
        raise click.ClickException("there are no records to publish. Pass the directory of the jobs as --work.")
    for (section, task), task_records in group_by_task(records).items():
        commits = sorted({record["commit"] for record in task_records})
        if len(commits) > 1:
            raise click.ClickException(
                f"the records of {section}/{task} mix the commits {', '.join(commits)}. Run its jobs at one commit."
            )
        if commits[0].endswith(DIRTY_SUFFIX):
            raise click.ClickException(f"the records are of {commits[0]}. Commit the changes, and run the jobs again.")
    for record in records:
        if record["seed"] < FIRST_SEED or record.get("overrides"):
            raise click.ClickException(
                f"{record['task']}/{record['arm']} ran with seed={record['seed']} and "
                f"overrides={record.get('overrides')}. Only seeds from {FIRST_SEED} without overrides are published."
            )


def format_provenance(records: list[Record]) -> str:
    """Describe where records come from.

    Args:
        records: Publishable records.

    Returns:
        One paragraph, or an empty string if there are no records.
    """
    if not records:
        return ""
    hardware = "; ".join(sorted({record["hardware"] for record in records}))
    versions = dict.fromkeys(" ".join(item) for record in records for item in record["versions"].items())
    main_commit, *other_commits = dict(Counter(record["commit"] for record in records).most_common())
    exceptions = "".join(f" Commit `{commit}` gave {_format_tasks(records, commit)}." for commit in other_commits)
    return f"The figures are of commit `{main_commit}`, on {hardware}.{exceptions} Versions: {', '.join(versions)}."


def _format_tasks(records: list[Record], commit: str) -> str:
    """Name the tasks that were run at `commit`, or their section if all of its tasks were."""
    names = []
    for section, task in group_by_task(select_records(records, commit=commit)):
        is_whole_section = all(record["commit"] == commit for record in select_records(records, section=section))
        names.append(f"the section `{section}`" if is_whole_section else f"`{section}/{task}`")
    return ", ".join(dict.fromkeys(names))

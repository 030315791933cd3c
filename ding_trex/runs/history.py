"""The records that a resumed run inherits."""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from ding_trex.feedback.history import ROUNDS_DIRECTORY
from ding_trex.files import write_atomically, write_text
from ding_trex.runs.layout import CONTINUED, DEMO_CLIP, DEMO_SUMMARY, PROGRESS, is_finished
from ding_trex.runs.records import read_progress


def inherit_history(previous_run: Path, run: Path, env_step: int) -> None:
    """Copy the learning curve, the demo summary and the feedback rounds into a resumed run.

    If `previous_run` is unfinished, it gets a `continued_in.txt` that points to `run`. That takes effect only when
    `run` has a checkpoint, so call this first: until then, `previous_run` is still the one to resume.

    Args:
        previous_run: The directory of the run that is resumed.
        run: The directory of the new run.
        env_step: The step count of the restored checkpoint. Later log points are dropped.
    """
    points = [point for point in read_progress(previous_run) if point["env_step"] <= env_step]
    write_text(run / PROGRESS, "".join(json.dumps(point) + "\n" for point in points))
    if previous_run.samefile(run):
        return
    for name in (DEMO_SUMMARY, DEMO_CLIP):
        if (previous_run / name).exists():
            shutil.copyfile(previous_run / name, run / name)
    if (previous_run / ROUNDS_DIRECTORY).is_dir():
        with write_atomically(run / ROUNDS_DIRECTORY) as temporary_path:
            shutil.copytree(previous_run / ROUNDS_DIRECTORY, temporary_path)
    if not is_finished(previous_run):
        with suppress(OSError):  # the previous run may be read-only
            write_text(previous_run / CONTINUED, os.path.relpath(run.resolve(), previous_run.resolve()) + "\n")

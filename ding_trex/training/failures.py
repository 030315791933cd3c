"""Diagnosis of the error that ends a run."""

import errno
import shlex
from pathlib import Path

from ding_trex.errors import TrexError

_NO_SPACE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def diagnose_failure(error: BaseException, checkpoint_error: Exception | None) -> BaseException:
    """Identify a full disk or a diverged policy as the cause of an error that does not name it.

    For example, `torch.save` raises a `RuntimeError` without the errno. The checkpoint that a run saves after any
    failure then fails too, and its error has the cause.

    Args:
        error: The error that ended the run.
        checkpoint_error: The error from saving a checkpoint afterwards, if any.

    Returns:
        A `TrexError` that names the cause if it is known, and otherwise `error`.
    """
    if isinstance(error, TrexError) or not isinstance(error, Exception):
        return error
    for candidate in (error, checkpoint_error):
        if isinstance(candidate, OSError) and candidate.errno in _NO_SPACE_ERRNOS:
            return TrexError(f"cannot write the run's files: {candidate.strerror}. Free some space.")
    return checkpoint_error if isinstance(checkpoint_error, TrexError) else error


def format_resume_hint(directory: Path, env_step: int) -> str:
    """Tell the user how to resume a run.

    Args:
        directory: The run directory.
        env_step: The step count of its latest checkpoint.

    Returns:
        A clause that ends in the shell command.
    """
    command = shlex.join(["ding-trex", "resume", str(directory.resolve())])
    return f"stopped with a checkpoint of step {env_step:,}. To continue: {command}"

"""The entry point of a job's process. `python -m` runs the job whose directory is the working directory."""

import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from ding_trex.errors import TrexError
from ding_trex.experiment.compare.job import ERROR_FILE
from ding_trex.files import write_text


def main() -> None:
    """Run the job. If it fails, write the error to its `error.txt`, and raise it again for the log."""
    threading.Thread(target=_terminate_on_stdin_close, daemon=True).start()
    directory = Path.cwd()
    try:
        # Imported here so that a broken installation of torch or DI-engine is reported like any other failure.
        from ding_trex.experiment.compare.job_training import train_and_assess

        train_and_assess()
    except SystemExit as error:
        if isinstance(error.code, str):  # the parent reports a numeric exit status
            write_text(directory / ERROR_FILE, error.code)
        raise
    except Exception as error:
        message = str(error) if isinstance(error, TrexError) else "".join(traceback.format_exception_only(error))
        write_text(directory / ERROR_FILE, message)
        raise


def _terminate_on_stdin_close() -> None:
    """Send this process SIGTERM when standard input closes, that is, when the parent exits or cancels the job."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()

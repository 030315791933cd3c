"""The file lock that marks a run directory as in use. The operating system releases it when its process ends."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ding_trex.errors import TrexError
from ding_trex.runs.layout import LOCK


@contextmanager
def lock_run(run: Path) -> Iterator[None]:
    """Hold a run's lock for the duration of the block. A directory that cannot be written or locked is not locked.

    Args:
        run: The run directory.

    Raises:
        TrexError: The run is still training, or is being resumed.
    """
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(run / LOCK, timeout=0, thread_local=False))
        except Timeout:
            raise TrexError(
                f"{run}: this run is still running, or is being resumed, in another process. "
                "Wait for that process, or stop it with Ctrl-C or SIGTERM."
            ) from None
        except (OSError, NotImplementedError):
            pass
        yield

"""Locating and reading a run's policy checkpoints."""

import pickle
from pathlib import Path
from typing import Any

from ding_trex.errors import TrexError, add_error_context
from ding_trex.files import require_known_version
from ding_trex.runs.layout import CHECKPOINT_VERSION, CONTINUED, FINAL, LATEST, PROGRESS


def list_iteration_checkpoints(directory: Path) -> list[Path]:
    """List the `iteration_N.pth.tar` checkpoints.

    Args:
        directory: A run directory, or its `ckpt` directory.

    Returns:
        The paths, by ascending iteration.
    """
    paths = [*directory.glob("iteration_[0-9]*.pth.tar"), *directory.glob("ckpt/iteration_[0-9]*.pth.tar")]
    return sorted(paths, key=lambda path: int(path.name.split("_")[1].split(".")[0]))


def get_final_checkpoint(run: Path) -> Path:
    """Return the checkpoint from the end of training, never the one with the best return.

    Args:
        run: The directory of a ding-trex run, or of a plain DI-engine run.

    Returns:
        The checkpoint's path.

    Raises:
        TrexError: The run has not finished, or was resumed in another directory.
    """
    if (run / FINAL).is_file():
        return run / FINAL
    _require_not_superseded(run)
    is_plain_engine_run = not (run / PROGRESS).exists()
    if is_plain_engine_run and (checkpoints := list_iteration_checkpoints(run)):
        return checkpoints[-1]
    raise TrexError(f"{run}: this run has not finished, so it has no final policy. Use `ding-trex resume {run}`.")


def require_resumable(run: Path) -> Path:
    """Check that a run can be resumed.

    Args:
        run: The run directory.

    Returns:
        `run`.

    Raises:
        TrexError: The run has no checkpoint to resume from, or was already resumed in another directory.
    """
    if not (run / LATEST).is_file():
        raise TrexError(f"{run}: there is no {LATEST} to continue from. Check `resume`, or start a new run.")
    _require_not_superseded(run)
    return run


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read a checkpoint onto the CPU, without executing any code in it.

    Args:
        path: A checkpoint of ding-trex or of DI-engine.

    Returns:
        The policy's state dict, which has at least the key `model`.

    Raises:
        TrexError: The file is not a checkpoint, or has a newer format version.
    """
    import torch  # slow to import

    with add_error_context(path):
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            state["model"]
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError) as error:
            raise TrexError(f"this is not a readable DI-engine checkpoint ({type(error).__name__}).") from None
        require_known_version(state.get("trex", {}).get("format_version", 1), CHECKPOINT_VERSION)
    return state


def _require_not_superseded(run: Path) -> None:
    """Reject a run that was resumed, because using it would discard all later training and preference labels."""
    chain = [run.resolve()]
    while (pointer := chain[-1] / CONTINUED).is_file():
        successor = (chain[-1] / pointer.read_text(encoding="utf-8").strip()).resolve()
        if successor in chain or not (successor / LATEST).is_file():
            break
        chain.append(successor)
    if len(chain) > 1:
        raise TrexError(f"{run}: this run was continued in {chain[-1]}. Pass that directory.")

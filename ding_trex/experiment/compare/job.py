"""A job is one arm and seed of a comparison. Its directory holds its specification, inputs, attempts and result."""

import dataclasses
import filecmp
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ding_trex import runs
from ding_trex.errors import TrexError
from ding_trex.files import write_text

SPEC_FILE = "job.json"
CONFIG_FILE = "config.py"
RESULT_FILE = "result.json"
ERROR_FILE = "error.txt"
LOG_FILE = "log.txt"
_STORED_KEYS = {"launch_directory": "launch_folder"}  # the fields of `Job` that have another name in `job.json`


@dataclass(frozen=True)
class Job:
    """The specification of a job, which is stored as `job.json`.

    Attributes:
        arm: A key of `arms.LABELS`.
        seed: The seed of the run.
        env_step: The total number of environment steps to train for.
        fingerprint: The SHA-256 digest of the config and of the demos or the pretrained reward.
        episodes: The number of evaluation episodes.
        clip: Whether the result includes clips.
        launch_directory: The working directory in which the config is loaded.
    """

    arm: str
    seed: int
    env_step: int
    fingerprint: str
    episodes: int = 100
    clip: bool = False
    launch_directory: str = "."

    @classmethod
    def read(cls, directory: Path) -> "Job":
        """Read a job's specification. Unknown keys are ignored.

        Args:
            directory: The job's directory.

        Returns:
            The specification.
        """
        stored = json.loads((directory / SPEC_FILE).read_bytes())
        keys = {field.name: _STORED_KEYS.get(field.name, field.name) for field in dataclasses.fields(cls)}
        return cls(**{name: stored[key] for name, key in keys.items() if key in stored})

    def write(self, directory: Path) -> None:
        """Write this specification.

        Args:
            directory: The job's directory.
        """
        stored = {_STORED_KEYS.get(name, name): value for name, value in dataclasses.asdict(self).items()}
        write_text(directory / SPEC_FILE, json.dumps(stored, indent=1))


def get_job_directory(output_directory: Path, arm: str, seed: int) -> Path:
    """Return the directory of a job.

    Args:
        output_directory: The comparison's directory.
        arm: The job's arm.
        seed: The job's seed.

    Returns:
        An absolute path, which need not exist.
    """
    return output_directory.absolute() / "runs" / arm / f"seed{seed}"


def find_job_files(output_directory: Path, file_name: str) -> list[Path]:
    """Find a file in the directory of each job of a comparison.

    Args:
        output_directory: The comparison's directory.
        file_name: The file's name, such as `RESULT_FILE`.

    Returns:
        The paths that exist, sorted.
    """
    return sorted(output_directory.glob(f"runs/*/*/{file_name}"))


def list_attempts(directory: Path) -> list[Path]:
    """List the runs of a job. Each run after the first resumes an interrupted or failed one.

    Args:
        directory: The job's directory.

    Returns:
        The runs' directories, oldest first.
    """
    return sorted(directory.glob("attempt[0-9]*"))


def read_completed_steps(directory: Path) -> int:
    """Read the progress of a job.

    Args:
        directory: The job's directory.

    Returns:
        The environment steps that the latest attempt has logged, or 0 if it has logged none.
    """
    attempts = list_attempts(directory)
    records = runs.read_progress(attempts[-1]) if attempts else []
    return int(records[-1]["env_step"]) if records else 0


def prepare_job_directory(directory: Path, job: Job, config_path: Path, inputs: Mapping[str, Path]) -> None:
    """Create a job's directory, unless it holds the job already.

    Args:
        directory: The job's directory.
        job: The job's specification.
        config_path: The config file, which is copied.
        inputs: The demos or the pretrained reward, by name. They are linked, so they must not be removed.

    Raises:
        TrexError: `directory` holds a job of another experiment.
    """
    if (directory / SPEC_FILE).exists():
        require_same_experiment(directory, job)
        return
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(config_path, directory / CONFIG_FILE)
    link_inputs(directory, inputs)
    job.write(directory)


def require_unused_job_directory(directory: Path, config_path: Path) -> None:
    """Check that preparing a job in a directory would replace none of the user's files.

    Args:
        directory: The job's directory, which need not exist.
        config_path: The config file. An interrupted preparation may have left a copy of it, and links.

    Raises:
        TrexError: `directory` holds other files, and no job.
    """
    if (directory / SPEC_FILE).exists():
        return
    for path in directory.glob("*"):
        if path.is_file() and not path.is_symlink() and not filecmp.cmp(path, config_path, shallow=False):
            raise TrexError(
                f"{path}: this file is not from a comparison, which needs its directory. Choose another --out."
            )


def link_inputs(directory: Path, inputs: Mapping[str, Path]) -> None:
    """Link to a job's inputs. The symbolic links are relative, so that a comparison's directory can be moved.

    Args:
        directory: The job's directory.
        inputs: The target of each link, by the link's name.
    """
    for name, target in inputs.items():
        (directory / name).unlink(missing_ok=True)
        (directory / name).symlink_to(os.path.relpath(target.resolve(), directory.resolve()))


def require_same_experiment(directory: Path, job: Job) -> None:
    """Check that the result of an existing job is comparable with that of a new one.

    Args:
        directory: The directory of the existing job.
        job: The new job, whose arm and seed may differ.

    Raises:
        TrexError: The jobs differ in their fingerprint, environment steps or evaluation episodes.
    """
    existing = Job.read(directory)
    if any(getattr(existing, name) != getattr(job, name) for name in ("fingerprint", "env_step", "episodes")):
        raise TrexError(
            f"{directory}: this run was made with another config, other demos, or another --env-step or --episodes, "
            "so its result is not comparable. Choose another --out."
        )

"""The work of a job: train its arm, and assess the final policy."""

import json
import sys
from contextlib import chdir
from pathlib import Path

from ding_trex import runs
from ding_trex.experiment import arms
from ding_trex.experiment.compare.job import CONFIG_FILE, RESULT_FILE, Job, list_attempts
from ding_trex.experiment.evaluate.assessment import assess_run
from ding_trex.files import write_text
from ding_trex.plugin.configs import launch, load_configs


def train_and_assess() -> None:
    """Complete the job in the working directory, from its latest checkpoint if it has one, and write its result.

    Raises:
        TrexError: The config or the inputs are invalid, or training failed.
    """
    directory = Path.cwd()
    job = Job.read(directory)
    sys.path.append(job.launch_directory)  # for the user's modules, such as a judge or an environment
    with chdir(job.launch_directory if Path(job.launch_directory).is_dir() else directory):
        configs = load_configs(directory / CONFIG_FILE)
    attempts = list_attempts(directory)
    is_trained = bool(attempts) and (attempts[-1] / runs.SUMMARY).exists()
    if not is_trained:
        main, create = arms.build_arm_configs(job.arm, configs, job.seed)
        main.exp_name = f"attempt{len(attempts) + 1:03}"
        main.resume = next((run.name for run in reversed(attempts) if (run / runs.LATEST).exists()), None)
        if create.env_manager.type == "trex":
            main.env.manager = {**main.env.get("manager", {}), "workers": 1}  # other jobs use the other cores
        launch(main, create, job.seed, job.env_step)
    (directory / arms.SHUFFLED_DEMOS_FILE).unlink(missing_ok=True)
    assessment = assess_run(list_attempts(directory)[-1], job.episodes, record_clip=job.clip)
    write_text(directory / RESULT_FILE, json.dumps({"arm": job.arm, **assessment}))

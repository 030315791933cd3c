"""Loading of the results of finished runs."""

import json
from collections import Counter, defaultdict
from pathlib import Path

from ding_trex import runs
from ding_trex.console import logger
from ding_trex.errors import TrexError
from ding_trex.experiment import arms
from ding_trex.experiment.compare.job import (
    ERROR_FILE,
    RESULT_FILE,
    SPEC_FILE,
    Job,
    find_job_files,
    get_job_directory,
    list_attempts,
)
from ding_trex.experiment.evaluate.assessment import assess_run
from ding_trex.experiment.evaluate.scoring import Scorer
from ding_trex.experiment.report.summary_statistics import RunResult


def load_results(directory: Path, episode_count: int, scorer: Scorer | None = None) -> list[RunResult]:
    """Load the results of a comparison, or assess the finished runs below a directory.

    Args:
        directory: A comparison's directory, or any ancestor of runs that were launched with `ding`.
        episode_count: The number of evaluation episodes per run. A comparison keeps its own number.
        scorer: Replaces the true return as an episode's score.

    Returns:
        One result per finished run or failed job. Runs with different configs are in different arms. Of those that
        share a config and a seed, all but the last in path order have `duplicate_of`.

    Raises:
        TrexError: There is no finished run below `directory`, or `scorer` failed.
    """
    if results := _load_job_results(directory):
        return rescore_results(results, directory, scorer) if scorer else results
    results_by_config: dict[str, list[RunResult]] = defaultdict(list)
    for run in runs.find_runs(directory):
        try:
            runs.get_final_checkpoint(run)
        except TrexError:
            logger.info(f"{run}: skipped, because it has not finished")
            continue
        logger.info(f"{run}: evaluating the final policy")
        is_trex = (run / runs.REWARD).is_dir()
        name = run.resolve().name if run == directory else run.relative_to(directory).as_posix()
        result = {"arm": arms.TREX if is_trex else arms.BASELINE, "name": name}
        result |= assess_run(run, episode_count, record_clip=is_trex, scorer=scorer)
        config = {**runs.read_config(run), "seed": None, "exp_name": None, "resume": None}
        results_by_config[repr((config, result["env_step"]))].append(result)
    if not results_by_config:
        raise TrexError(f"{directory}: there is no finished run in it. Pass the directory that `ding` was started in.")
    return _assign_distinct_arms(list(results_by_config.values()))


def rescore_results(results: list[RunResult], output_directory: Path, scorer: Scorer) -> list[RunResult]:
    """Assess the runs of a comparison again, with a scoring function in place of the true return.

    Args:
        results: The results of the comparison's jobs.
        output_directory: The comparison's directory.
        scorer: Scores each episode.

    Returns:
        The results in the same order. Those of failed jobs are unchanged.

    Raises:
        TrexError: `scorer` failed.
    """

    def rescore_result(result: RunResult) -> RunResult:
        arm, seed = result["arm"], result["seed"]
        run = list_attempts(get_job_directory(output_directory, arm, seed))[-1]
        logger.info(f"{arm}/seed{seed}: scoring the final policy")
        return result | assess_run(run, result["episodes"], record_clip=arm == arms.TREX, scorer=scorer)

    return [result if "error" in result else rescore_result(result) for result in results]


def _load_job_results(directory: Path) -> list[RunResult]:
    """Load the result or the error of each job of a comparison."""
    results = []
    for spec_path in find_job_files(directory, SPEC_FILE):
        result_path, error_path = spec_path.with_name(RESULT_FILE), spec_path.with_name(ERROR_FILE)
        if result_path.exists():
            results.append(json.loads(result_path.read_bytes()))
        elif error_path.exists():
            job = Job.read(spec_path.parent)
            results.append({"arm": job.arm, "seed": job.seed, "error": error_path.read_text(encoding="utf-8").strip()})
        else:
            logger.info(f"{spec_path.parent}: skipped, because it has not finished")
    return results


def _assign_distinct_arms(groups: list[list[RunResult]]) -> list[RunResult]:
    """Give each config's runs their own arm. The config with the most runs keeps `trex` or `baseline`."""
    results: list[RunResult] = []
    config_counts: Counter[str] = Counter()
    for group in sorted(groups, key=len, reverse=True):
        arm = group[0]["arm"]
        config_counts[arm] += 1
        if config_counts[arm] > 1:
            arm = f"{arms.LABELS[arm]} {config_counts[arm]} ({group[0]['name']})"
        # Runs with the same seed are not independent samples, so only the last one counts in the statistics.
        last_names = {result["seed"]: result["name"] for result in group}
        for result in group:
            last_name = last_names[result["seed"]]
            results.append(
                {**result, "arm": arm} | ({"duplicate_of": last_name} if last_name != result["name"] else {})
            )
    return results

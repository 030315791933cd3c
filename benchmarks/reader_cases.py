"""Times `load_demos` on each file format, against the direct library call that reads the same arrays."""

import pickle
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import torch

from benchmarks.measure import Metrics, dispatch_case
from ding_trex import fit, load_demos

STEP_COUNT = 50  # per episode
EPISODIC_PICKLE_STEP_COUNT = 5  # per episode; this format stores two tensors for each step
FEATURE_COUNT = 8


def _read_npz(path: str) -> dict[str, np.ndarray]:
    return dict(np.load(path))


def _read_hdf5(path: str) -> list[np.ndarray]:
    with h5py.File(path) as file:
        groups = file.values() if "episode_0" in file else [file]
        return [dataset[()] for group in groups for dataset in group.values()]


def _read_pickle(path: str) -> Any:
    return pickle.loads(Path(path).read_bytes())


def _read_arrow_stream(path: str) -> np.ndarray:
    return pa.ipc.open_stream(path).read_all()["obs"].combine_chunks().flatten().flatten().to_numpy()


def _read_minari_arrow(directory: str) -> list[pa.Table]:
    return [pa.feather.read_table(path) for path in Path(directory).glob("data/*/*.arrow")]


# The path that `_write_files` gives each format, and the direct call that reads it.
_FORMATS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "native .npz": ("native.npz", _read_npz),
    ".npy": ("stacked.npy", np.load),
    "imitation .npz": ("imitation.npz", _read_npz),
    "imitation Arrow": ("hub.arrow", _read_arrow_stream),
    "D4RL": ("d4rl.hdf5", _read_hdf5),
    "Minari HDF5": ("minari.hdf5", _read_hdf5),
    "Minari Arrow": ("minari", _read_minari_arrow),
    "CSV": ("log.csv", pd.read_csv),
    "Parquet": ("log.parquet", pd.read_parquet),
    "T-REX pickle": ("episodes_data.pkl", _read_pickle),
    "episodic pickle": ("episodic.pkl", _read_pickle),
}


def _write_files(episode_count: int) -> None:
    """Write the same random episodes in every format, in the working directory."""
    episodes = np.random.default_rng(0).standard_normal((episode_count, STEP_COUNT + 1, FEATURE_COUNT), np.float32)
    rewards = episodes[:, 1:, 0]
    terminated = np.tile(np.arange(STEP_COUNT) == STEP_COUNT - 1, (episode_count, 1))
    observations = episodes.reshape(-1, FEATURE_COUNT)
    non_final_observations = episodes[:, :-1].reshape(-1, FEATURE_COUNT)

    lengths = np.full(episode_count, STEP_COUNT + 1)
    np.savez("native.npz", observations=observations, lengths=lengths, returns=rewards.sum(1))
    np.save("stacked.npy", episodes)

    split_indices = STEP_COUNT * np.arange(1, episode_count)
    np.savez_compressed("imitation.npz", obs=observations, rews=rewards.ravel(), indices=split_indices)
    table = pa.table(dict(obs=episodes.tolist(), rews=rewards.tolist(), terminal=terminated[:, -1]))
    with pa.ipc.new_stream("hub.arrow", table.schema) as stream:
        stream.write(table)

    with h5py.File("d4rl.hdf5", "w") as file:
        file.update(observations=non_final_observations, rewards=rewards.ravel(), terminals=terminated.ravel())
    with h5py.File("minari.hdf5", "w") as file:
        for index, episode in enumerate(episodes):
            group = file.create_group(f"episode_{index}")
            group.update(observations=episode, rewards=rewards[index], terminations=terminated[index])
    for index, episode in enumerate(episodes):
        Path(f"minari/data/{index}").mkdir(parents=True)
        column = pa.FixedSizeListArray.from_arrays(episode.ravel(), FEATURE_COUNT)
        table = pa.table(dict(observations=column, rewards=episode[:, 0], terminations=np.zeros(len(episode), bool)))
        pa.feather.write_feather(table, f"minari/data/{index}/part-0.arrow", "uncompressed")

    step_log = pd.DataFrame(non_final_observations).add_prefix("obs_")
    step_log = step_log.assign(episode=np.repeat(range(episode_count), STEP_COUNT), reward=rewards.ravel())
    step_log.to_csv("log.csv", index=False)
    step_log.to_parquet("log.parquet")

    Path("episodes_data.pkl").write_bytes(pickle.dumps([[list(episode) for episode in episodes]]))
    transitions = [
        [dict(obs=torch.tensor(obs), reward=torch.ones(1)) for obs in episode[:EPISODIC_PICKLE_STEP_COUNT]]
        for episode in episodes
    ]
    Path("episodic.pkl").write_bytes(pickle.dumps(transitions))


def _measure_cpu_seconds(function: Callable[[str], Any], path: str) -> float:
    return min(timeit.repeat(lambda: function(path), timer=time.process_time, number=1, repeat=2))


def measure_readers(episode_count: int) -> Metrics:
    """Write random episodes in every format, and read each file with ding-trex and with the direct call.

    Args:
        episode_count: The number of episodes in each file.

    Returns:
        `load_seconds` and `direct_seconds` by format name, and `fit_seconds` of a default fit. Each is the smaller
        CPU time of two calls.
    """
    _write_files(episode_count)
    load_seconds, direct_seconds = {}, {}
    for format_name, (path, read_directly) in _FORMATS.items():
        load_seconds[format_name] = _measure_cpu_seconds(load_demos, path)
        direct_seconds[format_name] = _measure_cpu_seconds(read_directly, path)
    fit_seconds = _measure_cpu_seconds(fit, "native.npz")
    return {"load_seconds": load_seconds, "direct_seconds": direct_seconds, "fit_seconds": fit_seconds}


def main() -> None:
    """Run the case that the command line names."""
    dispatch_case(measure_readers)


if __name__ == "__main__":
    main()

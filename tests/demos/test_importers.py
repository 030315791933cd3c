"""Importers for the datasets of other libraries, and the importer registry."""

import json
import sys
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from ding_trex.demos import importers, load_demos
from ding_trex.demos.importers import registry
from ding_trex.errors import TrexError
from tests.demos.fixtures import (
    CONCATENATED,
    EPISODES,
    OBS,
    RETURNS,
    REWARDS,
    STEPS,
    TERMINATED,
    assert_loads_episodes,
    make_end_flags,
)


def write_minari(data_format, observations, space):
    import minari
    from minari.data_collector import EpisodeBuffer

    ends = zip(
        observations, REWARDS, make_end_flags(TERMINATED), make_end_flags(np.logical_not(TERMINATED)), strict=True
    )
    episodes = [
        EpisodeBuffer(observations=o, actions=np.zeros(len(r), int), rewards=r, terminations=end, truncations=truncated)
        for o, r, end, truncated in ends
    ]
    spaces = dict(observation_space=space, action_space=gymnasium.spaces.Discrete(2))
    minari.create_dataset_from_buffers("test-v0", episodes, data_format=data_format, **spaces)
    return "test-v0"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
class TestMinari:
    @pytest.fixture(autouse=True)
    def set_datasets_path(self, monkeypatch, tmp_path):
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def test_vector_observations(self, data_format):
        assert_loads_episodes(write_minari(data_format, OBS, gymnasium.spaces.Box(-9, 9, (2,))))
        assert_loads_episodes("test-v0/data")

    def test_dict_observations(self, data_format):
        box = gymnasium.spaces.Box(-9, 9, (1, 2))
        episodes = [{"at": o[:, None], "room": np.arange(len(o))} for o in OBS]
        space = gymnasium.spaces.Dict(at=box, room=gymnasium.spaces.Discrete(9))
        first = load_demos(write_minari(data_format, episodes, space)).episode(0)
        np.testing.assert_array_equal(first["at"], OBS[0][:, None])
        assert first["room"].ravel().tolist() == [0, 1, 2, 3]

    def test_text_observations_are_excluded(self, data_format):
        episodes = [{"at": o, "mission": ["go"] * len(o)} for o in OBS]
        space = gymnasium.spaces.Dict(at=gymnasium.spaces.Box(-9, 9, (2,)), mission=gymnasium.spaces.Text(9))
        demos = load_demos(write_minari(data_format, episodes, space))
        assert (list(demos.observations), demos.excluded_columns) == (["at"], {"mission": "text"})

    def test_tuple_observations_are_flattened(self, data_format):
        space = gymnasium.spaces.Tuple([gymnasium.spaces.Box(-9, 9, (1,))] * 2)
        assert_loads_episodes(write_minari(data_format, [(o[:, :1], o[:, 1:]) for o in OBS], space))

    def test_image_observations(self, data_format):
        frames = [np.full((len(o), 32, 40, 3), 20 * n, np.uint8) for n, o in enumerate(OBS)]
        demos = load_demos(write_minari(data_format, frames, gymnasium.spaces.Box(0, 255, (32, 40, 3), np.uint8)))
        assert demos.observations.dtype == np.uint8
        np.testing.assert_allclose(demos.observations, np.concatenate(frames), atol=1)


def test_minari_episode_without_final_observation():
    with h5py.File("main_data.hdf5", "w") as file:
        for n, episode in enumerate(EPISODES):
            columns = dict(rewards=episode["rewards"], terminations=episode["terminals"])
            file.create_group(f"episode_{n}").update(observations=OBS[n][: -1 if n == 1 else None], **columns)
    demos = load_demos(".")
    assert (demos.steps.tolist(), demos.lengths[:2].tolist(), demos.names[10]) == (STEPS, [4, 5], "10")


def test_d3rlpy_2_numbered_arrays():
    with h5py.File("buffer.h5", "w") as file:
        file.update(num_episodes=len(OBS), version="2.1", columns=["observations", "rewards", "terminated"])
        for n, episode in enumerate(EPISODES):
            columns = dict(observations=episode["obs"], rewards=episode["rewards"][:, None], terminated=TERMINATED[n])
            file.update({f"{name}_{n}": column for name, column in columns.items()})
    assert_loads_episodes("buffer.h5", final=False)


def test_robomimic_ranking_from_quality_masks():
    with h5py.File("mh.hdf5", "w") as file:
        for n, e in enumerate(EPISODES):
            columns = {f"{key}/{part}": e[key][:, i] for key in ("obs", "next_obs") for i, part in enumerate("xy")}
            file.create_group(f"data/demo_{n}").update(
                columns, states=np.zeros((len(e["obs"]), 7)), rewards=e["rewards"]
            )
        file.create_group("mask").update(better=[b"demo_10"], okay=[b"demo_0", b"demo_3"], worse=[b"demo_2"])
        file["mask/train"] = [b"demo_1"]
    demos = load_demos("mh.hdf5")
    np.testing.assert_array_equal(demos.episode(10)["y"], OBS[10][:, 1])
    np.testing.assert_allclose(demos.returns, RETURNS)
    assert sorted(demos.ranking.listed().tolist()) == [[0, 10], [2, 0], [2, 3], [2, 10], [3, 10]]
    assert list(load_demos("mh.hdf5", columns=["y"]).observations) == ["y"]


def test_lerobot_directory_with_feature_names():
    columns = {
        "observation.state": CONCATENATED["obs"].tolist(),
        "action": CONCATENATED["obs"].tolist(),
        "timestamp": CONCATENATED["step"] / 10,
    }
    columns |= {"frame_index": CONCATENATED["step"], "episode_index": CONCATENATED["episode"], "task_index": 0}
    columns |= {
        "next.reward": CONCATENATED["rewards"],
        "next.done": CONCATENATED["done"],
        "next.success": CONCATENATED["terminals"],
    }
    columns |= {"observation.state_is_pad": False, "observation.image": [dict(bytes=b"PNG", path="a.png")] * sum(STEPS)}
    Path("robot/data/chunk-000").mkdir(parents=True)
    for n, episode in pd.DataFrame(columns).groupby("episode_index"):
        episode.to_parquet(f"robot/data/chunk-000/episode_{n:06}.parquet")
    assert assert_loads_episodes("robot", final=False).excluded_columns["observation.state_is_pad"] == "marks padding"
    Path("robot/meta").mkdir()
    state = dict(shape=[2], names=dict(motors=["elbow", "wrist"]))
    Path("robot/meta/info.json").write_text(json.dumps(dict(features={"observation.state": state})))
    assert assert_loads_episodes("robot", final=False).feature_names == ("elbow", "wrist")


def test_rlds_parquet_with_episode_rows():
    steps = [
        [
            dict(observation=o[t], reward=[*r, 0][t], is_last=t == len(r), is_terminal=t == len(r) and end)
            for t in range(len(o))
        ]
        for o, r, end in zip(OBS, REWARDS, TERMINATED, strict=True)
    ]
    parquet.write_table(pa.table(dict(steps=steps)), "rlds.parquet")
    assert_loads_episodes("rlds.parquet")


def test_imitation_npz_with_terminal_truncations_and_pickled_infos():
    columns = dict(obs=np.concatenate(OBS), rews=np.concatenate(REWARDS), indices=np.cumsum(STEPS)[:-1])
    np.savez_compressed("rollouts.npz", terminal=np.ones(12, bool), infos=np.array([{}]), **columns)
    assert_loads_episodes("rollouts.npz")


def test_imitation_hugging_face_shards():
    table = pa.table(dict(obs=[o.tolist() for o in OBS], rews=REWARDS, terminal=[True] * 12))
    Path("rollouts").mkdir()
    for shard, part in enumerate([table[:5], table[5:]]):
        with pa.ipc.new_stream(f"rollouts/data-0000{shard}-of-00002.arrow", table.schema) as stream:
            stream.write(part)
    assert_loads_episodes("rollouts")
    Path("hub/data").mkdir(parents=True)
    parquet.write_table(table, "hub/data/train-00000-of-00001.parquet")
    assert_loads_episodes("hub")
    assert_loads_episodes("hub/data/train-00000-of-00001.parquet")


def test_npy_with_external_npy_ranking():
    np.save("obs.npy", np.stack(OBS[4:7]))
    np.save("scores.npy", [2.0, 0.0, 1.0])
    demos = load_demos("obs.npy", "scores.npy")
    np.testing.assert_array_equal(demos.episode(1), OBS[5])
    assert demos.ranking.rank_scores.tolist() == [2, 0, 1]


JSON_IMPORTER = """
import json

from ding_trex.demos.format_detection import FileFormat
from ding_trex.demos.importers import register_file_importer
from ding_trex.demos.layouts.episode_records import read_episode_records


@register_file_importer(FileFormat("JSON Lines", suffixes=(".jsonl",)))
def import_json_lines(path, options):
    return read_episode_records(map(json.loads, path.read_text().splitlines()), options)
"""


def test_importer_added_as_one_module(monkeypatch, tmp_path):
    lines = (json.dumps({key: values.tolist() for key, values in episode.items()}) for episode in EPISODES)
    Path("demos.jsonl").write_text("\n".join(lines))
    with pytest.raises(TrexError, match="format is not supported"):
        load_demos("demos.jsonl")

    Path("json_lines.py").write_text(JSON_IMPORTER)
    monkeypatch.setattr(registry, "_file_importers", dict(registry._file_importers))
    monkeypatch.setattr(importers, "__path__", [*importers.__path__, str(tmp_path)])
    importers.import_all_modules()
    del sys.modules["ding_trex.demos.importers.json_lines"]
    assert_loads_episodes("demos.jsonl")

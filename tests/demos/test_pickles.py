"""Pickled episodes, and the restricted unpickler."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from ding.entry import collect_episodic_demo_data, trex_collecting_data
from easydict import EasyDict

from ding_trex import TrexError, launch, load_demos, with_true_reward
from tests.demos.fixtures import CONCATENATED, EPISODES, OBS, RETURNS, REWARDS, STEPS, assert_loads_episodes
from tests.support import make_point_config


def write_pickle(data):
    Path("demos.pkl").write_bytes(pickle.dumps(data))
    return "demos.pkl"


def split_into_steps(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


LAYOUTS = {
    "dicts": EPISODES,
    "dicts by name": {f"demo_{n}": episode for n, episode in enumerate(EPISODES)},
    "dicts under a key": dict(env="Point", episodes=EPISODES),
    "dicts of lists": [{key: column.tolist() for key, column in episode.items()} for episode in EPISODES],
    "lists by key": {key: [episode[key] for episode in EPISODES] for key in EPISODES[0]},
    "steps by episode": [split_into_steps(episode) for episode in EPISODES],
    "steps": split_into_steps(CONCATENATED),
    "RLDS": [dict(steps=split_into_steps(episode)) for episode in EPISODES],
    "triples": [(o, np.zeros((len(r), 2)), r) for o, r in zip(OBS, REWARDS, strict=True)],
    "with dones": [(o, r[:, None], r, e["done"]) for o, r, e in zip(OBS, REWARDS, EPISODES, strict=True)],
    "triples of lists": [[list(o), [0] * len(r), list(r)] for o, r in zip(OBS, REWARDS, strict=True)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pickle_layouts(layout):
    assert_loads_episodes(write_pickle(LAYOUTS[layout]))


def test_episode_record_ids_become_names():
    assert load_demos(write_pickle([dict(episode, id=n + 1) for n, episode in enumerate(EPISODES)])).names[:2] == (
        "1",
        "2",
    )


def test_in_memory_records_exclude_rewards_from_features():
    assert_loads_episodes(EPISODES)


@pytest.mark.parametrize(
    "episodes", [OBS, [list(o) for o in OBS], dict(observations=OBS), dict(observations=[o.tolist() for o in OBS])]
)
def test_list_of_observation_arrays(episodes):
    demos = load_demos(write_pickle(episodes))
    assert (demos.steps.tolist(), demos.ranking) == (STEPS, None)


@pytest.mark.parametrize("data", [list(zip(OBS, RETURNS, strict=True)), dict(trajectories=OBS, scores=RETURNS)])
def test_episodes_with_scores(data):
    demos = load_demos(write_pickle(data))
    assert (demos.ranking.scores.tolist(), demos.returns) == (RETURNS, None)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([OBS[4:6], OBS[6:8]], "the steps of an episode, or a group of episodes"),
        (list(OBS[0]), "4 steps, and nothing marks where episodes end"),
        ([[(o, 0, 1.0, o, False) for o in episode] for episode in OBS], "not a documented layout"),
        ([EPISODES[0], dict(obs=OBS[1])], "episode 1 has no `"),
        ([dict(obs=OBS[1], rewards=REWARDS[0])], "6 observations, but 3 entries in `rewards`"),
        ([(OBS[0], REWARDS[0], np.zeros(3, int))], "--fields observation=0,reward=1,action=2"),
        (7, "not a list or dict of episodes"),
    ],
)
def test_ambiguous_layout_error(data, message):
    with pytest.raises(TrexError, match=message):
        load_demos(write_pickle(data))


def test_di_engine_collected_pickles():
    main, create = make_point_config("ppo")
    main.policy.learn.learner = dict(hook=dict(save_ckpt_after_iter=4))
    launch(*with_true_reward(main, create), 0, 200)
    main.reward_model = dict(expert_model_path="run", checkpoint_min=0, checkpoint_max=8, checkpoint_step=4)
    _, episodes, returns, _ = trex_collecting_data(EasyDict(cfg=[main, create], seed=0))
    for source in ("run", "run/episodes_data.pkl", "run/suboptimal_data.pkl"):
        demos = load_demos(source)
        np.testing.assert_allclose(demos.returns, np.ravel(returns), atol=1e-5)
        np.testing.assert_array_equal(demos.episode(2)[: len(episodes[2][0])], episodes[2][0])
        assert demos.checkpoints.tolist() == [0, 1, 2]

    state = torch.load("run/ckpt/final.pth.tar")
    collect_episodic_demo_data([main, create], 0, 5, expert_data_path="./episodes.pkl", state_dict=state)
    written, demos = pickle.loads(Path("episodes.pkl").read_bytes()), load_demos("episodes.pkl")
    assert demos.lengths.tolist() == [len(episode) + 1 for episode in written]
    np.testing.assert_array_equal(demos.episode(4)[-1], written[4][-1]["next_obs"])


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_di_engine_returns_override_order_of_unequal_checkpoints(protocol):
    Path("episodes_data.pkl").write_bytes(pickle.dumps([[OBS[0]], [list(OBS[1]), OBS[2]]], protocol))
    Path("learning_returns.pkl").write_bytes(pickle.dumps([[np.float32(9)], [1.0, torch.tensor(2.0)]], protocol))
    assert load_demos("episodes_data.pkl").ranking.rank_scores.tolist() == [2, 0, 1]
    assert load_demos("episodes_data.pkl", "time").ranking.rank_scores.tolist() == [0, 1, 1]


def test_object_array_with_raw_bytes_error():
    class RawPointers:
        def __reduce__(self):
            function, arguments, _ = np.empty(0).__reduce__()
            return function, arguments, (1, (1,), np.dtype(object), False, bytes(8))

    with pytest.raises(TrexError, match="an array of objects does not match its shape"):
        load_demos(write_pickle([RawPointers()]))


class DirectoryCreatingPayload:
    def __reduce__(self):
        return os.mkdir, ("made",)


class TensorWrappedPayload:
    def __reduce__(self):
        return torch.storage._load_from_bytes, (pickle.dumps(DirectoryCreatingPayload()),)


@pytest.mark.parametrize("payload", [DirectoryCreatingPayload(), TensorWrappedPayload()])
def test_pickle_loading_executes_no_code(payload):
    Path("demos.pkl").write_bytes(pickle.dumps([[payload]]))
    with pytest.raises(TrexError, match="mkdir, which is not an array"):
        load_demos("demos.pkl")
    assert not Path("made").exists()

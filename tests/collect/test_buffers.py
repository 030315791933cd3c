import numpy as np
import pytest
import torch
from easydict import EasyDict

from ding_trex.collect.batch import Batch
from ding_trex.collect.buffers import ReplayBuffer, relabel_buffer


def make_transitions(ids, container):
    column = torch.tensor(ids)
    batch = Batch.from_columns({"obs": {"pair": torch.stack([column, -column], dim=1)}, "done": column})
    return batch if container is Batch else [dict(row) for row in batch]


def get_transition_ids(data):
    assert all(transition["obs"]["pair"].tolist() == [transition["done"], -transition["done"]] for transition in data)
    return [int(transition["done"]) for transition in data]


@pytest.mark.parametrize("container", [list, Batch])
@pytest.mark.parametrize("seed", range(5))
def test_replay_buffer_keeps_newest_transitions(container, seed):
    rng = np.random.default_rng(seed)
    np.random.seed(seed)
    capacity, pushed_count = int(rng.integers(1, 20)), 0
    buffer, restored = (ReplayBuffer(EasyDict(replay_buffer_size=capacity)) for _ in range(2))
    for count in [1, *rng.integers(1, 30, size=6)]:
        buffer.push(make_transitions(range(pushed_count, pushed_count + count), container), 0)
        pushed_count += count
        newest_ids = list(range(pushed_count))[-capacity:]
        samples = [buffer.sample(len(newest_ids), 0) for _ in range(20)]
        assert isinstance(samples[0], container)
        assert {transition_id for sample in samples for transition_id in get_transition_ids(sample)} == set(newest_ids)
        assert buffer.sample(len(newest_ids) + 1, 0) is None
    buffer.save_data("buffer.pt")
    restored.load_data("buffer.pt")
    restored.push(make_transitions([pushed_count], container), 0)
    assert {n for _ in range(20) for n in get_transition_ids(restored.sample(capacity, 0))} == {
        *newest_ids[1:],
        pushed_count,
    }


def test_replay_buffer_allocates_lazily():
    buffer = ReplayBuffer(EasyDict(replay_buffer_size=1e15))
    buffer.push(make_transitions([3], Batch), 0)
    assert get_transition_ids(buffer.sample(1, 0)) == [3]


@pytest.mark.parametrize("seed", range(10))
def test_relabel_buffer_recomputes_n_step_returns(seed):
    rng, discount = np.random.default_rng(seed), 0.9
    env_count, return_steps, capacity = (int(rng.integers(1, high)) for high in (4, 6, 80))
    buffer, expected = ReplayBuffer(EasyDict(replay_buffer_size=capacity)), []

    def reward(obs, next_obs, terminated):
        return obs["x"] + 10 * next_obs["x"] + 100 * terminated

    for length in rng.integers(1, 9, size=5):
        obs, next_obs = rng.random((2, length, env_count)).astype(np.float32)
        episode_ended = rng.random((length, env_count)) < 0.3
        terminated = episode_ended & (rng.random((length, env_count)) < 0.5)
        next_obs[:-1] = np.where(episode_ended[:-1], next_obs[:-1], obs[1:])
        rewards, rows = reward({"x": obs}, {"x": next_obs}, terminated), []
        for step, env in np.ndindex(length, env_count):
            last_step = next(
                t for t in range(step, length) if episode_ended[t, env] or t in (step + return_steps - 1, length - 1)
            )
            done = 1 - discount ** (last_step - step) * ~terminated[last_step, env]
            rows.append((obs[step, env], next_obs[last_step, env], done, last_step - step + 1))
            expected.append(sum(discount**k * value for k, value in enumerate(rewards[step : last_step + 1, env])))
        obs, next_obs, done, steps = (torch.tensor(np.array(column)) for column in zip(*rows, strict=True))
        columns = {"obs": {"x": obs}, "next_obs": {"x": next_obs}, "done": done, "steps": steps}
        buffer.push(Batch.from_columns({**columns, "reward": torch.ones(len(rows))}), 0)
    relabel_buffer(buffer, reward, env_count, discount)
    assert buffer.state_dict()["data"]["reward"].tolist() == pytest.approx(expected[-capacity:], rel=1e-5)

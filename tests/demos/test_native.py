import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ding_trex import Demos, TrexError, load_demos, save_demos, trees
from ding_trex.demos import PairRanking, ScoreRanking, arrays
from tests.support import ROOT, make_random_demos

VALID_ARRAYS = dict(observations=np.arange(12.0).reshape(6, 2), lengths=[2, 3, 1], returns=[1.0, 3.0, 2.0])


def write_npz(**changes):
    np.savez("demos.npz", **{name: array for name, array in {**VALID_ARRAYS, **changes}.items() if array is not None})
    return "demos.npz"


@given(
    st.lists(st.integers(1, 5), min_size=2, max_size=6),
    st.sampled_from(["f2", "f8", "i2", "u1", "?"]),
    st.sampled_from([(), (3,), (2, 2), "dict"]),
    st.sampled_from(["returns", "ranks", "pairs"]),
)
def test_native_format_round_trip(tmp_path_factory, lengths, dtype, shape, ranked_by):
    rng, count = np.random.default_rng(0), len(lengths)

    def make_rows(*shape):
        return rng.integers(0, 9, (sum(lengths), *shape)).astype(dtype)

    demos = Demos(
        {"a": make_rows(), "b": make_rows(2)} if shape == "dict" else make_rows(*shape), lengths
    ).with_returns(rng.random(count))
    rankings = {"returns": demos.ranking, "ranks": ScoreRanking(range(count)), "pairs": PairRanking([[1, 0]], count)}
    demos = demos.replace(ranking=rankings[ranked_by], terminated=rng.random(count) < 0.5, clip=b"GIF")
    demos = demos.replace(names=tuple(f"é{n}" for n in range(count)), final_observations=False)
    save_demos(demos, path := tmp_path_factory.mktemp("demos") / "saved.npz")
    loaded = load_demos(path)
    np.testing.assert_equal(trees.get_leaves(loaded.observations), trees.get_leaves(demos.observations))
    for field in ("lengths", "terminated", "returns", "names", "clip", "final_observations"):
        np.testing.assert_equal(getattr(loaded, field), getattr(demos, field))
    np.testing.assert_equal(loaded.ranking.listed(), demos.ranking.listed())


def test_returns_ranks_and_pairs_are_equivalent():
    for ranking in (dict(), dict(returns=None, ranks=[3, 1, 2]), dict(returns=None, pairs=[[0, 1], [0, 2], [2, 1]])):
        assert sorted(load_demos(write_npz(**ranking)).ranking.listed().tolist()) == [[0, 1], [0, 2], [2, 1]]


def test_stacked_episodes_require_matching_ranking_size():
    assert load_demos(write_npz(observations=np.zeros((3, 5, 2)), lengths=None)).lengths.tolist() == [5, 5, 5]
    with pytest.raises(TrexError, match="Add `lengths`"):
        load_demos(write_npz(observations=np.zeros((6, 5, 2)), lengths=None))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(observations=np.where(np.arange(12).reshape(6, 2) == 7, np.nan, 0)), "episode 1, step 1 .* nan"),
        (dict(observations=np.full((6, 2), 1e300)), "episode 0, step 0"),
        (dict(returns=[1, np.nan, 2]), "episode 1 has the score nan"),
        (dict(returns=[1, 2]), "there are 3 episodes"),
        (dict(returns=["a", "b", "c"]), "numbers only"),
        (dict(lengths=[2, 3, 2]), "adds up to 7, but there are 6"),
        (dict(lengths=[3, 0, 3]), "episode 1 has no observations"),
        (dict(ranks=[1, 2, 3]), "both rank"),
        (dict(returns=None, pairs=[[0, 3]]), "pair 0 names episode 3"),
        (dict(terminated=[0, 1, 2]), "true or false"),
        (dict(observations=None), "no array `observations`"),
        (dict(observations=np.array([Path(), Path()])), "array `observations`: .*could run code"),
        (dict(format_version=3), "Upgrade ding-trex"),
    ],
)
def test_invalid_content_error(changes, message):
    with pytest.raises(TrexError, match=f"^demos.npz: .*{message}"):
        load_demos(write_npz(**changes))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", b"", "empty"),
        ("a.npz", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.npz", b"episode,x\n0,1\n", "no npz file"),
        ("a.csv", b"PK\x03\x04", "holds npz data"),
        ("a.npz", b"PK\x03\x04cut", "not a readable .npz"),
        ("a.hdf5", b"\x89HDF\r\n\x1a\ncut", "truncated or corrupt"),
        ("a.parquet", b"PAR1cut", "corrupt"),
        ("a.arrow", b"\xff\xff\xff\xffcut", "corrupt"),
        ("a.pkl", b"\x80\x04\x95cut", "truncated"),
        ("a.npy", b"\x93NUMPY\x01\x00", "not a readable .npy"),
        ("a.csv", "episode,x\n0,1\n".encode("utf-16"), "Save it as CSV UTF-8"),
        ("a.mp4", b"video", "not a readable video"),
        ("a.docx", b"document", "format is not supported"),
    ],
)
def test_invalid_file_error(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(TrexError, match=f"^{name}: .*{message}"):
        load_demos(name)


@pytest.mark.parametrize(("rows", "message"), [(10**12, "above the limit of 64 GiB"), (10**9, "truncated")])
def test_npy_header_size_is_validated(rows, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (rows, 8)})
    Path("a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("observations.npy", header.getvalue())
    for name in ("a.npy", "a.npz"):
        with pytest.raises(TrexError, match=message):
            load_demos(name)


def test_large_frames_are_memory_mapped_as_uint8(monkeypatch):
    monkeypatch.setattr(arrays, "MEMORY_MAP_THRESHOLD_BYTES", 1000)
    frames = np.random.default_rng(0).integers(0, 255, (6, 16, 16, 3), dtype=np.uint8)
    for source in (write_npz(observations=frames), [frames[:2], frames[2:]]):
        observations = load_demos(source).observations
        assert isinstance(observations, np.memmap)
        np.testing.assert_array_equal(observations, frames, strict=True)


def test_save_demos_is_atomic_and_never_overwrites(monkeypatch):
    before = Path(write_npz()).read_bytes()
    with pytest.raises(TrexError, match="already exists"):
        save_demos(make_random_demos(), "demos.npz")
    monkeypatch.setattr(np, "savez", lambda file, **_: (file.write(b"half"), 1 / 0))
    with pytest.raises(ZeroDivisionError):
        save_demos(make_random_demos(), "other.npz")
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"demos.npz": before}


def test_combine_compares_returns_but_not_ranks_across_sources():
    first = load_demos(write_npz())
    assert load_demos([first, "demos.npz"]).ranking.pair_count == 12
    ranked = load_demos([first, write_npz(returns=None, ranks=[1, 1, 2])])
    assert sorted(ranked.ranking.listed().tolist()) == [[0, 1], [0, 2], [2, 1], [5, 3], [5, 4]]
    with pytest.raises(TrexError, match=r"shape \(3,\), but the first source's have \(2,\)"):
        load_demos([first, make_random_demos()])


def test_in_memory_list_of_arrays():
    demos = load_demos([np.zeros((2, 3)), [[1, 2, 3]]], ranking=[0.5, 0.1])
    assert (demos.lengths.tolist(), demos.ranking.listed().tolist()) == ([2, 1], [[1, 0]])
    with pytest.raises(TrexError, match=r"episode 1 has observations of shape \(2,\)"):
        load_demos([np.zeros((2, 3)), np.zeros((2, 2))])


@pytest.mark.parametrize("version", [1, 2])
def test_native_format_bypasses_layout_detection(monkeypatch, version):
    monkeypatch.delattr("ding_trex.demos.importers.numpy_files.read_nested_data")
    assert load_demos(ROOT / f"tests/stored/v{version}/demos.npz").names[:2] == ("a", "b")
    observations = {"reward": np.ones(4), "x_is_pad": np.zeros(4)}
    save_demos(Demos(observations, [2, 2]), "saved.npz")
    np.testing.assert_equal(load_demos("saved.npz").observations, observations)


def test_native_format_rejects_per_step_scores():
    with pytest.raises(TrexError, match=r"the ranking has shape \(6,\), but there are 3 episodes"):
        load_demos(write_npz(format_version=2, returns=np.arange(6)))

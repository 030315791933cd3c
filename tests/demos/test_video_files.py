"""Directories of videos, and the cameras of LeRobot datasets."""

import io
import json
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ding_trex import TrexError, load_demos

CAMERA = "observation.images.top"
LENGTHS = [4, 6, 5]
LEVELS = 10 + 15 * np.arange(sum(LENGTHS))  # the brightness of each frame
EPISODE_LEVELS = np.split(LEVELS, np.cumsum(LENGTHS)[:-1])


def write_video(path, levels, height=16, width=24):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libvpx" if str(path).endswith("webm") else "libx264", 10, height=height, width=width
        )
        for level in levels:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((height, width, 3), level, np.uint8))))
        container.mux(stream.encode())


def assert_levels(frames, expected):
    assert frames.dtype == np.uint8
    np.testing.assert_allclose(frames.mean(axis=(1, 2, 3)), expected, atol=6)


def encode_png(level):
    buffer = io.BytesIO()
    Image.new("RGB", (24, 16), (int(level),) * 3).save(buffer, "PNG")
    return dict(bytes=buffer.getvalue(), path=None)


def write_lerobot(layout, has_state=True):
    episodes = np.repeat(np.arange(3), LENGTHS)
    table = pd.DataFrame({"episode_index": episodes, "frame_index": np.concatenate([*map(np.arange, LENGTHS)])})
    table["next.reward"] = episodes + 1.0
    features = {CAMERA: dict(dtype="image" if layout == "images" else "video", shape=[16, 24, 3])}
    if has_state:
        table["observation.state"], features["observation.state"] = [[x, 0.5] for x in LEVELS], dict(shape=[2])
    for directory in ("data/chunk-000", "meta"):
        Path("robot", directory).mkdir(parents=True)
    if layout == "images":
        table[CAMERA] = list(map(encode_png, LEVELS))
    elif layout == "v2":
        for episode, levels in enumerate(EPISODE_LEVELS):
            write_video(f"robot/videos/chunk-000/{CAMERA}/episode_{episode:06}.mp4", levels)
    else:
        write_video(f"robot/videos/{CAMERA}/chunk-000/file-000.mp4", LEVELS[:10])
        write_video(f"robot/videos/{CAMERA}/chunk-000/file-001.mp4", LEVELS[10:])
        locations = dict(chunk_index=0, file_index=[0, 0, 1], from_timestamp=[0, 0.4, 0])
        metadata = {"episode_index": range(3)} | {f"videos/{CAMERA}/{key}": value for key, value in locations.items()}
        Path("robot/meta/episodes/chunk-000").mkdir(parents=True)
        pd.DataFrame(metadata).to_parquet("robot/meta/episodes/chunk-000/file-000.parquet")
    table.sort_values("frame_index", kind="stable").to_parquet("robot/data/chunk-000/file-000.parquet", index=False)
    Path("robot/meta/info.json").write_text(json.dumps(dict(fps=10, features=features)))


def test_video_directory_with_ranking_table():
    for name, levels in zip(["try2.mp4", "try10.webm", "try11.MP4"], EPISODE_LEVELS, strict=True):
        write_video(f"videos/{name}", levels)
    assert load_demos("videos").ranking is None
    Path("videos/ranking.csv").write_text("video,score\ntry10.webm,5\ntry2,1\ntry11.MP4,3\n")
    demos = load_demos("videos")
    assert demos.names == ("try2", "try10", "try11")
    assert demos.lengths.tolist() == LENGTHS
    assert demos.ranking.scores.tolist() == [1, 5, 3]
    assert_levels(demos.observations, LEVELS)
    assert load_demos(["videos/try2.mp4", "videos/try10.webm"]).names == ("try2", "try10")


def test_large_video_is_scaled_down():
    write_video("large.mp4", [100, 200], height=360, width=640)
    assert load_demos("large.mp4").observations.shape == (2, 144, 256, 3)


def test_corrupt_video_error():
    write_video("videos/good.mp4", [100])
    Path("videos/truncated.mp4").write_bytes(Path("videos/good.mp4").read_bytes()[:100])
    with pytest.raises(TrexError, match=r"truncated\.mp4 is not a readable video"):
        load_demos("videos")


@pytest.mark.parametrize("layout", ["v2", "v3", "images"])
def test_lerobot_camera_is_aligned_with_state(layout):
    write_lerobot(layout)
    default, demos = load_demos("robot"), load_demos("robot", columns=[CAMERA, "observation.state"])
    np.testing.assert_array_equal(demos.observations["observation.state"], default.observations)
    assert_levels(demos.observations[CAMERA], LEVELS)
    assert (demos.ids, demos.returns.tolist()) == (default.ids, default.returns.tolist())


def test_lerobot_without_state_reads_its_camera():
    write_lerobot("v2", has_state=False)
    assert_levels(load_demos("robot").observations, LEVELS)


def test_lerobot_short_or_missing_video_error():
    write_lerobot("v2")
    path = Path(f"robot/videos/chunk-000/{CAMERA}/episode_000001.mp4")
    write_video(path, [0, 0])
    with pytest.raises(TrexError, match=r"episode_000001\.mp4 ends before its frame 2"):
        load_demos("robot", columns=CAMERA)
    path.unlink()
    with pytest.raises(TrexError, match="episode 1 has no video"):
        load_demos("robot", columns=CAMERA)

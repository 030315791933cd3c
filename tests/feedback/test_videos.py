from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from ding_trex import Demos, TrexError, clips, save_demos
from ding_trex.feedback.judges import QueryEpisode
from ding_trex.feedback.page.video_cache import VideoCache
from ding_trex.feedback.video_matching import find_user_videos
from ding_trex.feedback.videos import find_recorded_clips
from ding_trex.rollout import Episode
from tests.support import make_random_demos


def match_video_names(file_names, episode_names):
    """Create empty files, and return the name of the one that is matched to each of three episodes."""
    for file_name in file_names:
        Path(file_name).touch()
    videos = find_user_videos(Path(), make_random_demos(3).replace(names=episode_names))
    return [video.name if video else None for video in videos]


@pytest.mark.parametrize(
    ("episode_names", "expected_videos"),
    [
        (None, ["rl-video-episode-0.mp4", "rl-video-episode-1.mp4", None]),
        (("a", "b", "c"), ["eval-episode-0.mp4", None, "eval-episode-2.mp4"]),
        (("b", "a", "c"), ["B.MP4", "a.webm", "c.gif"]),
        (("episode_2", "episode_0", "episode_7"), ["x-episode-2.mp4", "x-episode-0.mp4", "x-episode-7.mp4"]),
        (("1", "2", "3"), ["episode_000001.mp4", "episode_000002.mp4", "episode_000003.mp4"]),
    ],
)
def test_find_user_videos_matches_id_or_index(episode_names, expected_videos):
    file_names = [*filter(None, expected_videos), "rl-video-episode-0.meta.json", "rl-video-step-2.mp4"]
    assert match_video_names(file_names, episode_names) == expected_videos


@pytest.mark.parametrize(
    ("file_names", "expected_message"),
    [
        (["unrelated.mp4"], "none of its 1 videos"),
        (["1.mp4", "2.mp4", "3.mp4"], "no 0"),
        (["train-episode-0.mp4", "eval-episode-0.mp4"], "the same episode"),
    ],
)
def test_find_user_videos_rejects_unmatched_or_ambiguous_names(file_names, expected_message):
    with pytest.raises(TrexError, match=expected_message):
        match_video_names(file_names, None)


def match_recorded_videos(frame_counts, step_counts, first_id, first_number=0):
    """Write videos under RecordVideo's names, and return the number of the video that is matched to each episode."""
    for number, frame_count in enumerate(frame_counts, first_number):
        if frame_count:
            clip = clips.encode_clip(np.zeros((frame_count, 16, 16, 3), np.uint8))
            clips.save_video([clip], Path(f"rl-video-episode-{number}.{('mp4', 'webm')[number % 2]}"))
    names = None if first_id is None else tuple(str(first_id + index) for index in range(len(step_counts)))
    demos = Demos.from_episodes(
        [np.full((steps + 1, 1), index) for index, steps in enumerate(step_counts)], names=names
    )
    return [video and int(video.stem.rpartition("-")[2]) for video in find_user_videos(Path(), demos)]


@pytest.mark.parametrize("first_id", [None, 0, 1])
@pytest.mark.parametrize("step_counts", [(10, 25, 17), (10, 10, 10)])
@pytest.mark.parametrize(
    "expected_numbers",
    [[0, 1, 2], [1, 2, 3], [0, 2, 4], [0, 1, None]],
    ids=["no extra reset", "initial reset", "reset after each episode", "unrecorded episode"],
)
def test_find_user_videos_follows_record_video_numbering(first_id, step_counts, expected_numbers):
    frames_by_number = {number: steps + 1 for number, steps in zip(expected_numbers, step_counts, strict=True)}
    video_count = max(filter(None, expected_numbers)) + 1
    frame_counts = [frames_by_number.get(number, 1) for number in range(video_count)]
    assert match_recorded_videos(frame_counts, step_counts, first_id) == expected_numbers


@pytest.mark.parametrize("frame_counts", [(20, 50, 34), (61, 151, 103), (6, 14, 10)])
def test_find_user_videos_accepts_constant_frames_per_step(frame_counts):
    assert match_recorded_videos(frame_counts, (20, 50, 34), first_id=1, first_number=1) == [1, 2, 3]


@pytest.mark.parametrize(
    ("frame_counts", "step_counts", "first_id", "expected_message"),
    [
        ((26, 11, 18), (10, 25, 17), 0, "episode-0.mp4 has 26 frames, but episode 0 has 10 steps"),
        ((11, 26, 9), (10, 25, 17), None, "episode-2.mp4 has 9 frames"),
        ((1, 0, 0), (10, 25, 17), 0, "has 1 frames"),
        ((11, 11, 11, 11), (10, 10, 10), 1, "the ids count from 1 and the videos from 0"),
    ],
)
def test_find_user_videos_rejects_mismatched_lengths(frame_counts, step_counts, first_id, expected_message):
    with pytest.raises(TrexError, match=expected_message):
        match_recorded_videos(frame_counts, step_counts, first_id)


@pytest.mark.parametrize(
    ("degrees", "is_mirrored", "pixel_aspect_ratio"),
    [(90, False, 1), (180, False, 1), (-90, False, 1), (0, True, 1), (90, True, 1), (0, False, 2)],
)
def test_video_cache_transcodes_as_displayed(degrees, is_mirrored, pixel_aspect_ratio, tmp_path):
    image = np.zeros((32, 64, 3), np.uint8)
    image[:16, :16] = 255
    with av.open("phone.mov", "w") as container:
        stream = container.add_stream("mpeg4", 10, width=64, height=32)
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect_ratio)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        for frame in [av.VideoFrame.from_ndarray(image, format="rgb24") for _ in range(3)] + [None]:
            container.mux(stream.encode(frame))
    cache, episode = VideoCache(tmp_path), Episode(np.zeros((3, 2)), False)
    path = cache.get_playable_path(cache.register_episode(QueryEpisode("a", episode, Path("phone.mov"))))
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    expected = np.rot90(image.repeat(pixel_aspect_ratio, axis=1), degrees // 90)[:, :: -1 if is_mirrored else 1]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2])
    assert np.abs(frames[0].to_ndarray(format="rgb24") - expected.astype(float)).mean() < 10


def test_find_recorded_clips_keeps_episode_order_across_files():
    files = [Path("a.npz"), Path("b.npz")]
    for seed, file in enumerate(files):
        save_demos(make_random_demos(2, seed=seed), file)
    clips.save_clips([None, b"clip"], files[1])
    assert find_recorded_clips(files, 4) == [None, None, None, clips.get_clip_path(files[1], 1).absolute()]


@pytest.mark.parametrize("shape", [(12, 16, 3), (3, 12, 16), (4, 12, 16), (12, 16), (2, 12, 16, 3)])
def test_video_cache_encodes_image_observations(shape, tmp_path):
    images = np.linspace(0, 1, 500).reshape(-1, *[1] * len(shape)) * np.ones(shape)
    episode = Episode({"camera": images, "arm": np.zeros((500, 9))}, False)
    cache = VideoCache(tmp_path)
    path = cache.get_playable_path(cache.register_episode(QueryEpisode("a", episode, None)))
    frames = [frame.to_ndarray(format="rgb24") for frame in clips.decode_frames(path.read_bytes())]
    assert frames[0].shape == (96, 128, 3)
    assert [frames[0].mean(), frames[-1].mean()] == pytest.approx([0, 255], abs=6)


def test_video_cache_transcodes_gif_and_omits_corrupt_file(tmp_path):
    frames = [np.full((16, 16, 3), brightness, np.uint8) for brightness in range(0, 250, 50)]
    Path("a.gif").write_bytes(clips.convert_to_gif(clips.encode_clip(frames)))
    Path("b.mp4").write_text("not a video")
    cache, episode = VideoCache(tmp_path), Episode(np.zeros((5, 2)), False)
    gif_index, corrupt_index = (
        cache.register_episode(QueryEpisode(name, episode, Path(name))) for name in ("a.gif", "b.mp4")
    )
    with av.open(str(cache.get_playable_path(gif_index))) as container:
        assert container.streams.video[0].codec_context.name == "vp8"
    assert cache.get_playable_path(corrupt_index) is None

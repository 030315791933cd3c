"""Matching of the user's videos to episodes, by file name and checked by length.

A video's name has two readings. It is an episode's id, or it has a number that counts the environment's resets from 0,
as gymnasium's `RecordVideo` does. A reading is rejected unless the videos' lengths are proportional to their episodes'.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ding_trex.clips import VideoLength, read_video_length
from ding_trex.console import logger
from ding_trex.demos import Demos
from ding_trex.errors import TrexError, add_error_context

type _Matches = dict[int, Path]  # by episode index
type _Lengths = Mapping[Path, VideoLength | None]

_VIDEO_SUFFIXES = (".mp4", ".webm", ".mov", ".m4v", ".mkv", ".avi", ".gif")
# Matches "3", "episode_003" and "rl-video-episode-3", which is how gymnasium's RecordVideo names its files.
_EPISODE_NUMBER_PATTERN = re.compile(r"(?:(?:.*[-_ ])?episode[-_ ]?)?(\d{1,12})")
_LENGTH_TOLERANCE_FRAMES = 2  # recorders differ in whether they keep the first and the last frame
_LENGTH_TOLERANCE_FRACTION = 0.05


def find_user_videos(directory: Path, demos: Demos) -> list[Path | None]:
    """Match the videos in a directory to episodes.

    Of the two readings of the names, the one is used that agrees with the lengths and matches more videos. Ids are
    compared case-insensitively, and by episode number if they have one.

    Args:
        directory: The directory of videos.
        demos: The episodes.

    Returns:
        For each episode, the path of its video or None.

    Raises:
        TrexError: `directory` is not a directory, no video matches, two differently named videos match one episode,
            the videos' lengths contradict the episodes', or the names are ambiguous.
    """
    if not directory.is_dir():
        raise TrexError(f"{directory}: this is not a directory. Pass the directory that contains the videos.")
    videos = sorted(
        path for path in directory.iterdir() if path.suffix.lower() in _VIDEO_SUFFIXES and not path.name.startswith(".")
    )
    with add_error_context(directory):
        matches = _select_matches({video: read_video_length(video) for video in videos}, demos)
    if len(matches) < len(demos):
        logger.info(f"{len(demos) - len(matches)} of the {len(demos)} episodes have no video in {directory}")
    return [matches.get(index) for index in range(len(demos))]


def _select_matches(lengths: _Lengths, demos: Demos) -> _Matches:
    by_id = _match_by_id(list(lengths), demos.ids)
    recordings = _index_recordings(lengths)
    recording_indices = _get_recording_indices(demos.ids)
    by_order = _join_by_key(recordings, recording_indices)
    if 0 not in recordings and len(demos) in recordings:  # these videos are numbered from 1
        if not by_id:
            raise TrexError(
                f"the videos are numbered up to {len(demos)}, and there is no 0. "
                f"Number them by episode index, from 0 to {len(demos) - 1}."
            )
        by_order = {}
    if not by_id and not by_order:
        raise TrexError(
            f"none of its {len(lengths)} videos is named after an episode. "
            f"Name them by id, as in {demos.ids[0]}.mp4, or by index as gymnasium does, as in rl-video-episode-0.mp4."
        )
    # A reading with only half as many matches is no fallback, since a few lengths can agree by chance.
    match_count = max(len(by_id), len(by_order))
    readings = [matches for matches in (by_id, by_order) if 2 * len(matches) > match_count]
    consistent = [matches for matches in readings if _find_length_mismatch(matches, lengths, demos) is None]
    if not consistent:
        raise TrexError(
            f"{_find_length_mismatch(max(readings, key=len), lengths, demos)}. Each video must show exactly its "
            "episode. Name each after the episode's id, and trim or remove those that differ."
        )
    best = [matches for matches in consistent if len(matches) == max(map(len, consistent))]
    if best[0] != best[-1] and 0 in recordings and min(_parse_numbers(demos.ids), default=0) == 1:
        raise TrexError(
            f"the ids count from 1 and the videos from 0, and the lengths do not show whether {recordings[0][0].name} "
            "is the first episode. Remove the video that belongs to no episode."
        )
    return best[0]


def _match_by_id(videos: Sequence[Path], episode_ids: Sequence[str]) -> _Matches:
    has_distinct_keys = len(set(map(_normalise_name, episode_ids))) == len(episode_ids)
    get_key = _normalise_name if has_distinct_keys else str
    videos_by_key: dict[int | str, list[Path]] = {}
    for video in videos:
        videos_by_key.setdefault(get_key(video.stem), []).append(video)
    return _join_by_key(videos_by_key, [get_key(episode_id) for episode_id in episode_ids])


def _index_recordings(lengths: _Lengths) -> dict[int, list[Path]]:
    """Group the numbered videos by episode index. A one-frame video is a reset without an episode, and gets none."""
    numbers = {video: number for video in lengths if isinstance(number := _normalise_name(video.stem), int)}
    reset_numbers = {number for video, number in numbers.items() if _has_one_frame(lengths[video])}
    recordings: dict[int, list[Path]] = {}
    for video, number in numbers.items():
        if number not in reset_numbers:
            recordings.setdefault(number - sum(reset < number for reset in reset_numbers), []).append(video)
    return recordings


def _get_recording_indices(episode_ids: Sequence[str]) -> Sequence[int]:
    """Return the order in which the episodes were recorded: by id if the ids count from 0 or 1, and else as stored."""
    numbers = _parse_numbers(episode_ids)
    if len(set(numbers)) == len(episode_ids) and (first_number := min(numbers)) <= 1:
        return [number - first_number for number in numbers]
    return range(len(episode_ids))


def _join_by_key[Key](videos_by_key: Mapping[Key, list[Path]], episode_keys: Sequence[Key]) -> _Matches:
    """Give each episode the first of the videos with its key, which may differ only in their suffixes."""
    matches = {}
    for index, key in enumerate(episode_keys):
        if videos := videos_by_key.get(key):
            if len({video.stem for video in videos}) > 1:
                names = f"{videos[0].name} and {videos[-1].name}"
                raise TrexError(f"{names} are named after the same episode. Move or rename one.")
            matches[index] = videos[0]
    return matches


def _find_length_mismatch(matches: _Matches, lengths: _Lengths, demos: Demos) -> str | None:
    """Describe a video whose length contradicts its episode's. Frame counts or durations must be proportional."""
    measured = {index: length for index, video in matches.items() if (length := lengths[video])}
    if not measured:
        return None
    indices = list(measured)
    row_counts = demos.steps[indices] + 1
    frame_counts, durations = np.array(list(measured.values())).T
    frames_per_step = np.median(frame_counts / row_counts)
    tolerances = np.maximum(_LENGTH_TOLERANCE_FRAMES / min(1, frames_per_step), _LENGTH_TOLERANCE_FRACTION * row_counts)
    excess_errors = np.abs(frame_counts / frames_per_step - row_counts) - tolerances
    if (frame_counts == 1).any():
        excess_errors[frame_counts == 1] = np.inf
    elif durations.all() and (np.abs(durations / np.median(durations / row_counts) - row_counts) <= tolerances).all():
        return None
    if excess_errors.max() <= 0:
        return None
    index = indices[excess_errors.argmax()]
    return (
        f"{matches[index].name} has {measured[index].frame_count} frames, but episode {demos.ids[index]} has "
        f"{demos.steps[index]} steps, and the videos have a median of {frames_per_step:.3g} frames per step"
    )


def _has_one_frame(length: VideoLength | None) -> bool:
    return length is not None and length.frame_count == 1


def _parse_numbers(names: Sequence[str]) -> list[int]:
    return [key for key in map(_normalise_name, names) if isinstance(key, int)]


def _normalise_name(name: str) -> int | str:
    """Return the name's episode number if it has one, and otherwise the case-folded name."""
    match = _EPISODE_NUMBER_PATTERN.fullmatch(name.casefold())
    return int(match[1]) if match else name.casefold()

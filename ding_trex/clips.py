"""Videos of episodes. A clip is a small WebM file of one episode, at the environment's own speed."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

import av
import numpy as np

from ding_trex.errors import TrexError
from ding_trex.files import PathLike, write_atomically
from ding_trex.subsampling import subsample_indices

SUFFIX = ".webm"
DEFAULT_STEPS_PER_SECOND = 30
"""The playback rate of an environment that declares no `render_fps`."""
VIDEO_READ_ERRORS = (av.FFmpegError, OSError, IndexError)
"""The exceptions from reading an invalid video. A file without a video stream raises `IndexError`."""

_CODECS_BY_FORMAT = {
    "webm": ("libvpx", {"deadline": "realtime", "cpu-used": "8", "crf": "10", "b": "1M"}),
    "mp4": ("libx264", {"preset": "veryfast"}),
}
_TARGET_FRAMES_PER_SECOND = 20
_MAX_SIDE_PIXELS = 480
_KEY_FRAME_INTERVAL = 40  # frames; seeking decodes from the preceding key frame
_TIME_BASE_SECONDS = Fraction(1, 1000)
_PAUSE_BETWEEN_CLIPS_SECONDS = 0.5
_GIF_MAX_FRAMES = 80
_GIF_MAX_SIZE_PIXELS = (300, 300)
_GIF_FRAME_MILLISECONDS = 60
_GIF_FINAL_FRAME_MILLISECONDS = 1000


class VideoLength(NamedTuple):
    """The length of a video, as its number of frames and its duration in seconds."""

    frame_count: int
    seconds: float


class ClipRecorder:
    """Record the clip of one episode, skipping steps so that it has about 20 frames per second.

    Args:
        steps_per_second: The playback rate. The state after n steps is shown at n / `steps_per_second` seconds.
    """

    def __init__(self, steps_per_second: float) -> None:
        self._steps_per_second = steps_per_second
        self._steps_per_frame = max(1, round(steps_per_second / _TARGET_FRAMES_PER_SECOND))
        self._file = io.BytesIO()
        self._encoder: _VideoEncoder | None = None
        self._step_index = 0
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame then renders without a display

    def record_step(self, render_frame: Callable[[], np.ndarray | None], *, is_final: bool = False) -> None:
        """Record the current state. Call this after the reset and after every step.

        Args:
            render_frame: A function that returns an RGB image or None. It is not called for a skipped step.
            is_final: Whether this is the episode's final state, which is never skipped.
        """
        is_due = is_final or self._step_index % self._steps_per_frame == 0
        if is_due and (image := render_frame()) is not None:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image, dtype=np.uint8), format="rgb24")
            self._encoder = self._encoder or _VideoEncoder(self._file, "webm", frame)
            self._encoder.add_frame(frame, self._step_index / self._steps_per_second)
        self._step_index += 1

    def finish_clip(self) -> bytes | None:
        """Flush the encoder.

        Returns:
            The clip, or None if no frame was rendered.
        """
        if self._encoder is None:
            return None
        self._encoder.close()
        return self._file.getvalue()


def encode_clip(
    images: Sequence[np.ndarray] | np.ndarray, steps_per_second: float = _TARGET_FRAMES_PER_SECOND
) -> bytes | None:
    """Encode images as a clip.

    Args:
        images: One RGB image per step, each of shape (height, width, 3).
        steps_per_second: The playback rate.

    Returns:
        The clip, or None if `images` is empty.
    """
    recorder = ClipRecorder(steps_per_second)
    for index, image in enumerate(images):
        recorder.record_step(image.view, is_final=index == len(images) - 1)
    return recorder.finish_clip()


class _VideoEncoder:
    """Write timestamped frames to a file, at the size of `first_frame` scaled down to `_MAX_SIDE_PIXELS`."""

    def __init__(self, file: BinaryIO, video_format: str, first_frame: av.VideoFrame) -> None:
        codec, options = _CODECS_BY_FORMAT[video_format]
        self._container = av.open(file, "w", format=video_format)
        self._stream = cast(av.VideoStream, self._container.add_stream(codec, _TARGET_FRAMES_PER_SECOND, options))
        sides = (first_frame.width, first_frame.height)
        scale = min(1, _MAX_SIDE_PIXELS / max(sides))
        # Chroma subsampling requires even sides.
        self._stream.width, self._stream.height = (2 * max(1, round(side * scale / 2)) for side in sides)
        self._stream.codec_context.time_base = _TIME_BASE_SECONDS
        self._stream.codec_context.gop_size = _KEY_FRAME_INTERVAL
        self._stream.codec_context.thread_count = 1
        self._timestamp = -1

    def add_frame(self, frame: av.VideoFrame, seconds: float) -> None:
        self._timestamp = max(self._timestamp + 1, round(seconds / _TIME_BASE_SECONDS))  # strictly increasing
        frame.pts = self._timestamp
        frame.time_base = _TIME_BASE_SECONDS
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


def get_clip_directory(demos_file: PathLike) -> Path:
    """Return the directory for the clips of a demos file.

    Args:
        demos_file: The path of the demos, such as `demos.npz`.

    Returns:
        The sibling path with the suffix `.clips`, which may not exist.
    """
    return Path(demos_file).with_suffix(".clips")


def get_clip_path(demos_file: PathLike, episode_index: int) -> Path:
    """Return the path for the clip of one episode.

    Args:
        demos_file: The path of the demos.
        episode_index: The episode's index in that file.

    Returns:
        A path in the clip directory, which may not exist.
    """
    return get_clip_directory(demos_file) / f"{episode_index}{SUFFIX}"


def save_clips(clips: Sequence[bytes | None], demos_file: PathLike) -> None:
    """Write the clip directory of a demos file atomically. If there are no clips, no directory is created.

    Args:
        clips: A clip or None for each episode in the file.
        demos_file: The path of the demos.
    """
    if not any(clips):
        return
    with write_atomically(get_clip_directory(demos_file)) as temporary_directory:
        temporary_directory.mkdir()
        for index, clip in enumerate(clips):
            if clip:
                (temporary_directory / get_clip_path(demos_file, index).name).write_bytes(clip)


def get_video_format(path: Path) -> str:
    """Return the container format that a video's file name selects.

    Args:
        path: The path of the video.

    Returns:
        "mp4" or "webm".

    Raises:
        TrexError: `path` has another suffix.
    """
    video_format = path.suffix.lower().removeprefix(".")
    if video_format not in _CODECS_BY_FORMAT:
        raise TrexError(f"{path}: a video's file name must end in .mp4 or .webm.")
    return video_format


def save_video(clips: Iterable[bytes], path: Path) -> None:
    """Concatenate clips into one video, with a short pause after each.

    Args:
        clips: The contents of video files.
        path: The output file, whose suffix selects the format.

    Raises:
        TrexError: `path` does not end in .mp4 or .webm.
    """
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        encoder = None
        clip_start_seconds = 0.0
        for clip in clips:
            for frame in decode_frames(clip):
                encoder = encoder or _VideoEncoder(file, get_video_format(path), frame)
                seconds = clip_start_seconds + (frame.time or 0)
                encoder.add_frame(frame, seconds)
            clip_start_seconds = seconds + _PAUSE_BETWEEN_CLIPS_SECONDS
        if encoder:
            encoder.close()


def convert_to_gif(clip: bytes) -> bytes:
    """Convert a clip to a small looping GIF of evenly spaced frames, for a report.

    Args:
        clip: The contents of a video file with at least one frame.

    Returns:
        The contents of the GIF file.
    """
    frame_count = sum(1 for _ in decode_frames(clip))
    indices = set(subsample_indices(frame_count, _GIF_MAX_FRAMES, nearest=True).tolist())
    images = [frame.to_image() for index, frame in enumerate(decode_frames(clip)) if index in indices]
    for image in images:
        image.thumbnail(_GIF_MAX_SIZE_PIXELS)
    durations = [_GIF_FRAME_MILLISECONDS] * (len(images) - 1) + [_GIF_FINAL_FRAME_MILLISECONDS]
    gif = io.BytesIO()
    images[0].save(gif, "GIF", save_all=True, append_images=images[1:], duration=durations, loop=0)
    return gif.getvalue()


def read_video_length(path: Path) -> VideoLength | None:
    """Measure a video without decoding it.

    Args:
        path: The video file.

    Returns:
        The length of its first video stream, or None if the file is unreadable or has no frames.
    """
    try:
        with av.open(str(path)) as container:
            stream = container.streams.video[0]
            frame_count = stream.frames or sum(1 for packet in container.demux(stream) if packet.size)
            return VideoLength(frame_count, (container.duration or 0) / av.time_base) if frame_count else None
    except VIDEO_READ_ERRORS:
        return None


def decode_frames(clip: bytes) -> Iterator[av.VideoFrame]:
    """Decode a video as a player displays it: rotated or mirrored as its metadata says, and with square pixels.

    Args:
        clip: The contents of a video file.

    Yields:
        The frames of its first video stream, in order.
    """
    with av.open(io.BytesIO(clip), "r") as container:
        stream = container.streams.video[0]
        pixel_aspect_ratio = stream.sample_aspect_ratio or 1
        for frame in container.decode(stream):
            display_matrix = frame.side_data.get("DISPLAYMATRIX")
            if display_matrix is None and pixel_aspect_ratio == 1:
                yield frame
                continue
            image = frame.to_ndarray(format="rgb24", width=round(frame.width * pixel_aspect_ratio))
            if display_matrix is not None:
                image = _apply_display_matrix(image, np.frombuffer(bytes(display_matrix), np.int32).reshape(3, 3))
            displayed_frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            displayed_frame.pts, displayed_frame.time_base = frame.pts, frame.time_base
            yield displayed_frame


def _apply_display_matrix(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Move the pixel at (x, y) to (x, y) @ matrix[:2, :2], rounded to a quarter turn."""
    x_scale, y_scale = matrix[0, 0], matrix[1, 1]
    if abs(matrix[0, 1]) > abs(x_scale):
        image = image.swapaxes(0, 1)
        x_scale, y_scale = matrix[1, 0], matrix[0, 1]
    return image[:: -1 if y_scale < 0 else 1, :: -1 if x_scale < 0 else 1]

"""Videos of queried episodes in formats that browsers play, from video files or from image observations."""

import threading
from pathlib import Path

import av
import numpy as np

from ding_trex import clips, trees
from ding_trex.feedback.judges import QueryEpisode
from ding_trex.subsampling import subsample_indices

_BROWSER_CODECS_BY_SUFFIX = {".mp4": {"h264"}, ".webm": {"vp8", "vp9"}}
_BROWSER_PIXEL_FORMAT = "yuv420p"
_MIN_IMAGE_SIDE_PIXELS = 5
_UPSCALED_SIDE_PIXELS = 128
_MAX_FRAME_COUNT = 160


class VideoCache:
    """Assigns an index to each queried episode's video, and encodes the video on its first request if necessary.

    Args:
        directory: An existing directory for the encoded files.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._encoding_lock = threading.Lock()
        self._clip_indices: dict[str, int] = {}
        self._sources: dict[int, Path | np.ndarray] = {}

    def register_episode(self, query_episode: QueryEpisode) -> int | None:
        """Register an episode's video file or, if it has none, its first array of images.

        Args:
            query_episode: The episode. Registering the same id again returns the same index.

        Returns:
            The index for `get_playable_path`, or None if the episode has neither a video file nor images.
        """
        if query_episode.id not in self._clip_indices:
            source = query_episode.clip_path or _extract_frames(query_episode.episode.observations)
            if source is None:
                return None
            clip_index = len(self._clip_indices)
            self._clip_indices[query_episode.id] = clip_index
            self._sources[clip_index] = source
        return self._clip_indices[query_episode.id]

    def get_playable_path(self, clip_index: int) -> Path | None:
        """Return a file that browsers play, encoding it first if necessary. This is thread-safe.

        Args:
            clip_index: An index from `register_episode`.

        Returns:
            The absolute path, or None if the index is unknown or the video is unreadable.
        """
        with self._encoding_lock:
            source = self._sources.get(clip_index)
            if source is None:
                return None
            try:
                playable_path = _encode_if_necessary(source, self._directory / f"{clip_index}{clips.SUFFIX}")
            except clips.VIDEO_READ_ERRORS:
                return None
            self._sources[clip_index] = playable_path
            return playable_path.resolve()


def is_image_sequence(observations: np.ndarray) -> bool:
    """Test whether the page displays an array of observations as a video instead of as plots.

    Args:
        observations: An array of shape (steps + 1, ...).

    Returns:
        Whether at least two axes of one observation are long enough to be an image's height and width.
    """
    return sum(size >= _MIN_IMAGE_SIDE_PIXELS for size in observations.shape[1:]) >= 2


def _extract_frames(observations: trees.Tree) -> np.ndarray | None:
    for leaf in trees.get_leaves(observations).values():
        if is_image_sequence(leaf):
            return leaf[subsample_indices(len(leaf), _MAX_FRAME_COUNT, nearest=True)]
    return None


def _encode_if_necessary(source: Path | np.ndarray, output_path: Path) -> Path:
    """Return `source` if browsers play it, and otherwise encode it to `output_path` and return that."""
    if isinstance(source, np.ndarray):
        output_path.write_bytes(clips.encode_clip(_convert_to_rgb(source)) or b"")
        return output_path
    with av.open(str(source)) as container:
        codec = container.streams.video[0].codec_context
        has_browser_codec = codec.name in _BROWSER_CODECS_BY_SUFFIX.get(source.suffix.lower(), ())
        if has_browser_codec and codec.pix_fmt == _BROWSER_PIXEL_FORMAT:
            return source
    clips.save_video([source.read_bytes()], output_path)
    return output_path


def _convert_to_rgb(frames: np.ndarray) -> np.ndarray:
    """Convert channels-first or channels-last images to uint8 RGB. Of a frame stack, only the newest frame is kept."""
    if frames.ndim > 4:
        frames = frames.reshape(len(frames), -1, *frames.shape[-3:])[:, -1]
    if frames.ndim == 3:
        frames = frames[..., None]
    elif frames.shape[1] < frames.shape[3]:
        frames = np.moveaxis(frames, 1, -1)
    if frames.shape[-1] != 3:
        frames = frames[..., [-1] * 3]
    frames = frames.astype(np.float32)
    # Values are stretched to the full range, because a grid of small integers would otherwise appear black.
    minimum, maximum = min(0.0, frames.min()), frames.max()
    frames = (frames - minimum) * (255 / max(maximum - minimum, 1e-9))
    # Small images are upscaled, because the codec's chroma subsampling would blur their colours.
    upscale_factor = max(1, _UPSCALED_SIDE_PIXELS // max(frames.shape[1:3]))
    return frames.astype(np.uint8).repeat(upscale_factor, axis=1).repeat(upscale_factor, axis=2)

"""The default extractor for images. It is fitted without gradients, and without the ranking."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.features.base import EXTRACTORS, FeatureExtractor
from ding_trex.features.change_words import ChangeWords
from ding_trex.features.colour_moments import ColourMoments
from ding_trex.features.feature_group import FeatureGroup
from ding_trex.features.frames import FrameFormat, decode_text, encode_text, require_image_paths, sample_step_rows
from ding_trex.features.grid import GridCountChanges, GridEvents, GridMoments, GridPlanes
from ding_trex.features.palette import Palette
from ding_trex.features.pixel_changes import BandMotion, ColourTransitions, PermanentChanges
from ding_trex.features.settled_pixels import SettledPixels
from ding_trex.subsampling import subsample_indices

_MAX_FRAME_SIDE = 128  # pixels
_MAX_SAMPLE_VALUES = 1 << 24  # per array of sampled frames
_MAX_SAMPLE_STEPS = 32_768
_MAX_READ_VALUES = 1 << 24  # of the observations that are copied at once
_MAX_TIMELINE_EPISODES = 80
_TIMELINE_LENGTH = 25  # frames per episode
_STORED_CLASSES: dict[str, Any] = {
    "format": FrameFormat,
    "palette": Palette,
    "planes": GridPlanes,
    "colour_moments": ColourMoments,
    "grid_moments": GridMoments,
    "grid_count_changes": GridCountChanges,
    "grid_events": GridEvents,
    "permanent_changes": PermanentChanges,
    "settled_pixels": SettledPixels,
    "colour_transitions": ColourTransitions,
    "band_motion": BandMotion,
    "change_words": ChangeWords,
}


@dataclass(frozen=True)
class _View:
    """A grid, or one or three channels of an image, with its features."""

    path: str
    format: FrameFormat
    reader: Palette | GridPlanes
    groups: tuple[FeatureGroup, ...]

    def read_frames(self, batch: trees.Tree) -> np.ndarray:
        return self.format(trees.get_leaves(batch)[self.path])


class _Feature(NamedTuple):
    view: _View
    group: FeatureGroup
    column: int
    description: str


@EXTRACTORS.register
class ImageExtractor(FeatureExtractor):
    """Computes where objects are and which local changes happen, in each image and grid of an observation.

    Args:
        views: The fitted parts.
        selected_names: The features that `extract` returns. By default, all.
    """

    name = "image"

    def __init__(self, views: Sequence[_View], selected_names: Collection[str] | None = None) -> None:
        self._views = views
        self._features = {
            self._get_prefix(view) + name: _Feature(view, group, column, description)
            for view in views
            for group in view.groups
            for column, (name, description) in enumerate(group.list_features(view.reader).items())
        }
        self.cumulative_outputs = frozenset(
            name
            for name, (view, group, _, _) in self._features.items()
            if group.cumulative_prefix and name.startswith(self._get_prefix(view) + group.cumulative_prefix)
        )
        self.image_paths = frozenset(view.path for view in views)
        self._selected = {name: self._features[name] for name in selected_names or self._features}
        self.step_outputs = frozenset(name for name, feature in self._selected.items() if feature.group.describes_step)

    @classmethod
    def fit(cls, demos: Demos) -> Self:
        """Fit each image array. Raise `TrexError` if there is none."""
        paths = require_image_paths(demos.observations)
        return cls([view for path in paths for view in _fit_views(demos, path, 1 / len(paths))])

    @classmethod
    def from_state(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restore the views from arrays that are named `VIEW.PART.FIELD`."""
        views: list[_View] = []
        while (prefix := f"{len(views)}.") + "path" in arrays:
            parts = []
            for key in decode_text(arrays[f"{prefix}parts"]).split():
                fields = dataclasses.fields(_STORED_CLASSES[key])
                parts.append(_STORED_CLASSES[key](*(arrays[f"{prefix}{key}.{field.name}"] for field in fields)))
            views.append(_View(decode_text(arrays[f"{prefix}path"]), parts[0], parts[1], tuple(parts[2:])))
        return cls(views)

    def get_state(self) -> dict[str, np.ndarray]:
        """Export each view's path, the list of its parts, and their fields."""
        key_by_class = {part_class: key for key, part_class in _STORED_CLASSES.items()}
        arrays: dict[str, np.ndarray] = {}
        for index, view in enumerate(self._views):
            parts: dict[str, Any] = {
                key_by_class[type(part)]: part for part in (view.format, view.reader, *view.groups)
            }
            arrays |= {f"{index}.path": encode_text(view.path), f"{index}.parts": encode_text(" ".join(parts))}
            for key, part in parts.items():
                arrays |= {f"{index}.{key}.{field}": array for field, array in dataclasses.asdict(part).items()}
        return arrays

    def extract(self, obs: trees.Tree, next_obs: trees.Tree) -> Mapping[str, np.ndarray]:
        """Compute the groups that have a selected feature."""
        steps_by_view, values_by_group, outputs = {}, {}, {}
        for name, (view, group, column, _) in self._selected.items():
            if id(view) not in steps_by_view:
                frames = view.read_frames(next_obs)
                previous_frames = frames if obs is next_obs else view.read_frames(obs)
                steps_by_view[id(view)] = view.reader.read_steps(previous_frames, frames)
            if id(group) not in values_by_group:
                values_by_group[id(group)] = group.compute_features(steps_by_view[id(view)]).T
            outputs[name] = values_by_group[id(group)][column]
        return outputs

    def select_features(self, names: Collection[str]) -> "ImageExtractor":
        """Restrict `extract` to these features."""
        return ImageExtractor(self._views, names)

    def describe_feature(self, name: str) -> str:
        """Return the group's description."""
        return self._features[name].description

    def locate_feature(self, name: str, pair: trees.Tree) -> tuple[np.ndarray, np.ndarray]:
        """Mark a change in both frames, and an object in each."""
        view, group, column, _ = self._features[name]
        frames = view.read_frames(pair)
        before, after = (frames[[0, 0]], frames[[1, 1]]) if group.describes_step else (frames, frames)
        return view.reader.draw_frames(frames), group.locate_feature(view.reader.read_steps(before, after), column)

    def _get_prefix(self, view: _View) -> str:
        """Distinguish the views of a dict's arrays by their path, and those of one array by their first channel."""
        has_siblings = sum(other.path == view.path for other in self._views) > 1
        return f"{view.path}_" * bool(view.path) + f"channel{view.format.channels[0]}_" * has_siblings


def _fit_views(demos: Demos, path: str, size_fraction: float) -> Iterator[_View]:
    """Yield one view of a grid. An image has one of its first three channels, and one of each other channel."""
    leaf, frame_format = trees.get_leaves(demos.observations)[path], FrameFormat.fit(demos, path, _MAX_FRAME_SIDE)
    step_limit = min(_MAX_SAMPLE_STEPS, _MAX_SAMPLE_VALUES // frame_format(leaf[:1])[..., 0].size)
    before, after = (_read_rows(leaf, rows, frame_format) for rows in sample_step_rows(demos, step_limit))
    if planes := GridPlanes.fit(after):
        events = GridEvents.fit(planes.read_steps(before, after))
        yield _View(path, frame_format, planes, (GridMoments(), GridCountChanges(), events))
        return
    channel_count = after.shape[-1]
    bounds = [0, *range(3 if channel_count >= 3 else 1, channel_count + 1)]
    for start, stop in pairwise(bounds):
        view_format = dataclasses.replace(frame_format, channels=frame_format.channels[0] + np.array([start, stop]))
        frames = [np.ascontiguousarray(array[..., start:stop]) for array in (before, after)]
        palette = Palette.fit(*frames)
        steps = palette.read_steps(*frames)
        groups: list[FeatureGroup] = [ColourMoments.fit(steps), BandMotion()]
        if steps.is_changed.any():
            rows = _list_timeline_rows(demos)
            timelines = _read_rows(leaf, rows.ravel(), view_format).reshape(*rows.shape, *steps.after.shape[1:])
            groups += [PermanentChanges.fit(palette.compute_labels(timelines)), SettledPixels.fit(timelines, steps)]
            groups += [ColourTransitions.fit(steps), ChangeWords.fit(steps, size_fraction / (len(bounds) - 1))]
        yield _View(path, view_format, palette, tuple(groups))


def _read_rows(leaf: np.ndarray, rows: np.ndarray, frame_format: FrameFormat) -> np.ndarray:
    chunks = np.array_split(rows, min(len(rows), 1 + len(rows) * leaf[0].size // _MAX_READ_VALUES))
    return np.concatenate([frame_format(leaf[chunk]) for chunk in chunks])


def _list_timeline_rows(demos: Demos) -> np.ndarray:
    """Return the rows at evenly spaced times of some episodes, (episodes, times)."""
    episodes = subsample_indices(len(demos), _MAX_TIMELINE_EPISODES)
    offsets = np.linspace(0, demos.lengths[episodes] - 1, _TIMELINE_LENGTH, axis=1)
    return demos.starts[episodes, None] + offsets.round().astype(int)

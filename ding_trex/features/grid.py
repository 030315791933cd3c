"""Features of symbolic grids, such as MinAtar's and MiniGrid's. Each value of each channel is one kind of object."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ding_trex.features.colour_moments import compute_moments, get_moment_category
from ding_trex.features.feature_group import FeatureGroup, count_by_row

_MAX_SIDE = 32  # cells
_MAX_PLANES = 32  # the bits of a cell's code
_MAX_INTERACTIONS = 256


@dataclass(frozen=True)
class GridPlanes:
    """The one-hot encoding of a grid, with one bit of a cell's code per plane. The field's name is stored.

    Attributes:
        planes: (planes, 2): a channel and a value. Each channel's most frequent value has no plane.
    """

    planes: np.ndarray

    @classmethod
    def fit(cls, frames: np.ndarray) -> Self | None:
        """List the planes.

        Args:
            frames: (rows, height, width, channels), uint8.

        Returns:
            The encoding, or None if the frames are too large or have too many values to be a grid.
        """
        if max(frames.shape[1:3]) > _MAX_SIDE:
            return None
        planes = []
        for channel in range(frames.shape[-1]):
            counts = np.bincount(frames[..., channel].ravel())
            planes += [(channel, value) for value in np.flatnonzero(counts) if value != counts.argmax()]
        return cls(np.array(planes)) if 0 < len(planes) <= _MAX_PLANES else None

    @cached_property
    def names(self) -> list[str]:
        """`c2` for the only plane of channel 2, and otherwise a name such as `c2v5` for its value 5."""
        plane_counts = np.bincount(self.planes[:, 0])
        return [f"c{channel}" + f"v{value}" * int(plane_counts[channel] > 1) for channel, value in self.planes]

    def read_steps(self, before: np.ndarray, after: np.ndarray) -> "GridSteps":
        """Encode pairs of frames.

        Args:
            before: (rows, height, width, channels), uint8.
            after: The frames one step later.

        Returns:
            The input of the feature groups for grids.
        """
        codes = self._encode_cells(after)
        return GridSteps(codes if before is after else self._encode_cells(before), codes, len(self.planes))

    def draw_frames(self, frames: np.ndarray) -> np.ndarray:
        """Give each cell the colour of its last plane, on black: (rows, height, width, 3), uint8."""
        from matplotlib import colormaps

        colours = [(0, 0, 0), *colormaps["tab10"](np.arange(len(self.planes)) % 10, bytes=True)[:, :3]]
        return np.array(colours, np.uint8)[np.frexp(self._encode_cells(frames))[1]]

    def _encode_cells(self, frames: np.ndarray) -> np.ndarray:
        codes = np.zeros(frames.shape[:3], np.min_scalar_type(1 << len(self.planes) - 1))
        channels = np.ascontiguousarray(np.moveaxis(frames, -1, 0))
        for bit, (channel, value) in enumerate(self.planes.tolist()):
            codes |= (channels[channel] == value) * codes.dtype.type(1 << bit)
        return codes


@dataclass(frozen=True)
class GridSteps:
    """The cells' codes before and after each step, (rows, height, width), and the results that feature groups share."""

    before: np.ndarray
    after: np.ndarray
    plane_count: int

    @cached_property
    def removed(self) -> np.ndarray:
        """The objects that leave a cell, and do not enter an adjacent one."""
        return self.before & ~self.after & ~_dilate(self.after & ~self.before)

    @cached_property
    def created(self) -> np.ndarray:
        """The objects that enter a cell, and did not leave an adjacent one."""
        return self.after & ~self.before & ~_dilate(self.before & ~self.after)

    @cached_property
    def surroundings(self) -> np.ndarray:
        """The objects in or next to each cell, before or after the step."""
        return _dilate(self.before | self.after)

    def list_objects(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the row, the plane and the index in the flattened frame of each set bit of `codes`."""
        indices = np.flatnonzero(codes.astype(bool))
        cells, planes = self.list_bits(codes.take(indices))
        rows, pixels = np.divmod(indices[cells], codes[0].size)
        return rows, planes, pixels

    def list_bits(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the index in the vector `codes`, and the plane, of each set bit."""
        bits = np.unpackbits(codes.view(np.uint8), bitorder="little").view(bool)
        return np.divmod(np.flatnonzero(bits), 8 * codes.itemsize)


@dataclass(frozen=True)
class GridMoments(FeatureGroup):
    """The centroid and the number of each kind of object."""

    describes_step = False
    cumulative_prefix = "count_"

    def list_features(self, reader: GridPlanes) -> dict[str, str]:
        """Name each feature after its plane."""
        positions = {
            f"{axis}_{name}": f"the position of {name}, in cells {direction} the centre"
            for name in reader.names
            for axis, direction in (("x", "right of"), ("y", "above"))
        }
        return positions | {f"count_{name}": f"the cells with {name}" for name in reader.names}

    def compute_features(self, steps: GridSteps) -> np.ndarray:
        """Compute the moments of the grids after the steps."""
        return compute_moments(*steps.list_objects(steps.after), steps.after.shape, steps.plane_count)

    def locate_feature(self, steps: GridSteps, column: int) -> np.ndarray:
        """Find the plane's cells."""
        return _get_plane(steps.after, get_moment_category(column, steps.plane_count))


@dataclass(frozen=True)
class GridCountChanges(FeatureGroup):
    """The decrease and the increase of the number of each kind of object. They are exact where many objects move."""

    def list_features(self, reader: GridPlanes) -> dict[str, str]:
        """Name each feature after its plane and its direction."""
        return {
            f"{name}_{direction}": f"the {direction} of the number of cells with {name}"
            for direction in ("decrease", "increase")
            for name in reader.names
        }

    def compute_features(self, steps: GridSteps) -> np.ndarray:
        """Compare the numbers of cells that each plane leaves and enters."""
        shape = (len(steps.after), steps.plane_count)
        left, entered = (
            count_by_row(*steps.list_objects(codes)[:2], shape)
            for codes in (steps.before & ~steps.after, steps.after & ~steps.before)
        )
        return np.hstack([left - entered, entered - left]).clip(0)

    def locate_feature(self, steps: GridSteps, column: int) -> np.ndarray:
        """Find the cells that the plane leaves or enters."""
        return _get_plane(steps.before ^ steps.after, column % steps.plane_count)


@dataclass(frozen=True)
class GridEvents(FeatureGroup):
    """The number of objects of each kind that are created or removed, in total and next to each other kind.

    Attributes:
        events: (features, 3): 0 for a removal or 1 for a creation, the object's plane, and an adjacent plane. Every
            object is adjacent to its own plane, which gives the total.
    """

    events: np.ndarray

    @classmethod
    def fit(cls, steps: GridSteps) -> Self:
        """Keep the events that occur, and only one of those that always occur together.

        Args:
            steps: A sample of the demos.

        Returns:
            The group.
        """
        counts = _count_events(steps)
        candidates = sorted(np.argwhere(counts.any(axis=0)).tolist(), key=lambda event: event[1] != event[2])
        distinct: dict[bytes, list[int]] = {}
        for event in candidates:
            distinct.setdefault(counts[:, *event].tobytes(), event)
        return cls(np.array(list(distinct.values())[:_MAX_INTERACTIONS], int).reshape(-1, 3))

    def list_features(self, reader: GridPlanes) -> dict[str, str]:
        """Name each feature after its event and its planes."""
        features = {}
        for kind, plane, neighbour in self.events:
            verb, name, other = ("removed", "created")[kind], reader.names[plane], reader.names[neighbour]
            if plane == neighbour:
                features[f"{name}_{verb}"] = f"the objects {name} that are {verb}"
            else:
                features[f"{name}_{verb}_near_{other}"] = f"the objects {name} that are {verb} next to {other}"
        return features

    def compute_features(self, steps: GridSteps) -> np.ndarray:
        """Count the events."""
        return _count_events(steps)[:, *self.events.T]

    def locate_feature(self, steps: GridSteps, column: int) -> np.ndarray:
        """Find the cells of the event."""
        kind, plane, neighbour = self.events[column].tolist()
        return _get_plane((steps.removed, steps.created)[kind], plane) & _get_plane(steps.surroundings, neighbour)


def _count_events(steps: GridSteps) -> np.ndarray:
    """Return (rows, 2, planes, planes), indexed as `GridEvents.events`."""
    row_count, size = len(steps.after), steps.plane_count
    event_rows, categories = [], []
    for kind, codes in enumerate((steps.removed, steps.created)):
        rows, planes, pixels = steps.list_objects(codes)
        objects, neighbours = steps.list_bits(steps.surroundings.reshape(row_count, -1)[rows, pixels])
        event_rows.append(rows[objects])
        categories.append((kind * size + planes[objects]) * size + neighbours)
    counts = count_by_row(np.concatenate(event_rows), np.concatenate(categories), (row_count, 2 * size**2))
    return counts.reshape(row_count, 2, size, size)


def _get_plane(codes: np.ndarray, plane: int) -> np.ndarray:
    return (codes >> plane & 1).astype(bool)


def _dilate(codes: np.ndarray) -> np.ndarray:
    """Combine the bits of each cell's 3 x 3 neighbourhood. With the rows on the last axis, the loops are long."""
    result = np.ascontiguousarray(codes.T)
    for _ in range(2):
        source, result = result, result.copy()
        result[1:] |= source[:-1]
        result[:-1] |= source[1:]
        result = result.swapaxes(0, 1)
    return np.ascontiguousarray(result.T)

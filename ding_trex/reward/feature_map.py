"""The conversion of an environment's observations to the features that a reward's components read."""

import dataclasses
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ding_trex import trees
from ding_trex.callable_import import UserFunction
from ding_trex.demos import Demos
from ding_trex.errors import TrexError, add_error_context
from ding_trex.features import EXTRACTORS, FeatureExtractor, FunctionExtractor
from ding_trex.features.frames import find_image_paths, is_image_shape, view_channels_last
from ding_trex.features.illustration import Illustration, draw_frame_pair
from ding_trex.features.pretrained import EncoderExtractor
from ding_trex.reward.encoder import Encoder
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.options import FitOptions, ImportPermission, create_user_function, is_import_name
from ding_trex.reward.transitions import split_into_chunks

_CONTEXT = "`features`"
_ILLUSTRATION_PREFIX = "illustration."
_EXAMPLE_QUANTILES = (0.05, 0.95)
_EVENT_QUANTILE = 0.75


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureMap:
    """The observation's own values, followed by an extractor's. With an extractor, images are dropped.

    Attributes:
        layout: The structure of the environment's observations.
        options: Gives `feature_names`, `features` and `mask`.
        extractor: The extractor that `options.features` names, if any.
        extracted_names: The name of each extracted feature.
        byte_paths: The paths of the arrays that are uint8 in the demos. The extractor always receives them as such.
        illustrations: The formula's most important extracted features, each on two frames of the demos.
        skipped_names: The extracted features that `compute_features` sets to 0.
    """

    layout: ObservationLayout
    options: FitOptions
    extractor: FeatureExtractor | None = None
    extracted_names: tuple[str, ...] = ()
    byte_paths: tuple[str, ...] = ()
    illustrations: tuple[Illustration, ...] = ()
    skipped_names: frozenset[str] = frozenset()

    @classmethod
    def fit(cls, demos: Demos, options: FitOptions) -> "FeatureMap":
        """Create the map for a set of demos, and fit its extractor without the ranking.

        Args:
            demos: The episodes.
            options: Its `feature_names` must be those of `demos`.

        Returns:
            The map.

        Raises:
            TrexError: The extractor cannot be imported, fails, or returns invalid arrays.
        """
        layout = ObservationLayout.from_observations(demos.observations)
        if options.features is None:
            return cls(layout, options)
        image_paths, leaves = find_image_paths(demos.observations), trees.get_leaves(demos.observations)
        byte_paths = tuple(path for path, leaf in leaves.items() if leaf.dtype == np.uint8)
        feature_map = cls(layout, options, byte_paths=byte_paths)
        with add_error_context(_CONTEXT):
            if options.mask and not image_paths:
                raise TrexError("`mask` hides parts of images, but these observations are not images. Remove the key.")
            if is_import_name(options.features):
                extractor: FeatureExtractor = FunctionExtractor(UserFunction(options.features))
            else:
                observations = demos.observations
                observations = feature_map._prepare(observations, image_paths) if options.mask else observations
                unranked = demos.replace(observations=observations, ranking=None, returns=None, checkpoints=None)
                if options.image_encoder:
                    extractor = EncoderExtractor.fit(unranked, options.image_encoder)
                else:
                    extractor = EXTRACTORS.get(options.features).fit(unranked)
            feature_map = dataclasses.replace(feature_map, extractor=extractor)
            if options.mask and set(image_paths) & set(feature_map._kept_paths):
                raise TrexError(
                    f"`mask` does not apply to a small grid or a stack of colour images with {options.features}, "
                    "since their values stay features. Use `ignore`."
                )
            probe = trees.take(demos.observations, [0, -1])
            names = tuple(feature_map._extract_columns(probe, probe))
            feature_map = dataclasses.replace(feature_map, extracted_names=names)
            if repeated := [name for name, count in Counter(feature_map.names).items() if count > 1]:
                raise TrexError(f"{options.features} returns {repeated[0]!r}, which is already a feature. Rename it.")
            if isinstance(extractor, FunctionExtractor):
                feature_map.compute_features(probe, probe)  # reports a value that is not finite
                feature_map._require_independent_rows(probe)
        return feature_map

    @classmethod
    def from_state(
        cls,
        layout: ObservationLayout,
        options: FitOptions,
        fields: Mapping[str, Sequence[str]],
        arrays: Mapping[str, np.ndarray],
        allow_import: ImportPermission,
    ) -> "FeatureMap":
        """Restore a map. The user's function is not imported before the first call.

        Args:
            layout: The structure of the environment's observations.
            options: The options of the fit.
            fields: The first result of `get_state`.
            arrays: Its second result.
            allow_import: Whether the user's function may be imported.

        Returns:
            The map.
        """
        if options.features is None:
            return cls(layout, options)
        picture_keys = [key for key in arrays if key.startswith(_ILLUSTRATION_PREFIX)]
        if is_import_name(options.features):
            extractor: FeatureExtractor = FunctionExtractor(create_user_function(options.features, allow_import))
        else:
            extractor_arrays = {key: array for key, array in arrays.items() if key not in picture_keys}
            extractor = EXTRACTORS.get(options.features).from_state(extractor_arrays)
        feature_map = cls(layout, options, extractor, tuple(fields["extracted_names"]), tuple(fields["byte_paths"]))
        illustrations = []
        for key in picture_keys:
            name = key.removeprefix(_ILLUSTRATION_PREFIX)
            description, is_step = feature_map._describe_feature(name), name in extractor.step_outputs
            illustrations.append(Illustration(name, description, is_step, arrays[key].tobytes()))
        return dataclasses.replace(feature_map, illustrations=tuple(illustrations))

    def get_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Export what the layout and the options do not determine.

        Returns:
            JSON values, and the arrays of the extractor and of the illustrations.
        """
        fields = {"extracted_names": self.extracted_names, "byte_paths": self.byte_paths}
        pictures = {
            _ILLUSTRATION_PREFIX + entry.name: np.array(bytearray(entry.png), np.uint8) for entry in self.illustrations
        }
        return fields, self.extractor.get_state() | pictures if self.extractor else {}

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each feature. An image without an extractor has none."""
        own_names = self.options.feature_names or self.layout.default_feature_names
        if self.extractor is None or self.layout.kind == "discrete":
            return own_names + self.extracted_names
        is_kept = [path in self._kept_paths for path, shape in self.layout.shapes.items() for _ in np.ndindex(shape)]
        return (*(name for name, keep in zip(own_names, is_kept, strict=False) if keep), *self.extracted_names)

    @cached_property
    def feature_layout(self) -> ObservationLayout:
        """The structure of the features."""
        return ObservationLayout("vector", {"": (len(self.names),)}) if self.extractor else self.layout

    @cached_property
    def step_features(self) -> frozenset[int]:
        """The indices of the features that depend on both observations of a step."""
        return self._find_outputs(self.extractor.step_outputs if self.extractor else frozenset())

    @cached_property
    def cumulative_features(self) -> frozenset[int]:
        """The indices of the features that accumulate what `step_features` count."""
        return self._find_outputs(self.extractor.cumulative_outputs if self.extractor else frozenset())

    def _find_outputs(self, keys: frozenset[str]) -> frozenset[int]:
        first_index = len(self.names) - len(self.extracted_names)
        named = enumerate(self.extracted_names, first_index)
        return frozenset(index for index, name in named if name in keys or name.rpartition("[")[0] in keys)

    def select_features(self, columns: Collection[int]) -> "FeatureMap":
        """Create a faster map for a formula that reads few of the extracted features.

        Args:
            columns: The indices of the features that are needed.

        Returns:
            A map that computes the same values for these features, and 0 for the other extracted ones.
        """
        if self.extractor is None:
            return self
        names = sorted({self.names[column] for column in columns}.intersection(self.extracted_names))
        skipped_names = frozenset(self.extracted_names).difference(names)
        return dataclasses.replace(self, extractor=self.extractor.select_features(names), skipped_names=skipped_names)

    def create_encoder(self) -> Encoder:
        """Create the encoder of the features.

        Returns:
            An encoder that is not calibrated yet. It applies `mask`, unless that is applied before the extractor.

        Raises:
            TrexError: There is a mask, but the observations are not images.
        """
        return Encoder(self.feature_layout, () if self.extractor else self.options.mask)

    def compute_features(self, obs: trees.Tree, next_obs: trees.Tree) -> np.ndarray:
        """Compute the features of `next_obs`.

        Args:
            obs: A batch of the preceding observations. Only `step_features` depend on it.
            next_obs: A batch of observations.

        Returns:
            (rows, *feature_layout.encoded_shape). A vector's features are float64.

        Raises:
            TrexError: The extractor fails, or its result is invalid.
        """
        if self.extractor is None:
            return self.layout.to_features(next_obs, np.float64)
        with add_error_context(_CONTEXT):
            extracted = self._compute_extracted_features(obs, next_obs)
        if self.layout.kind == "discrete":
            own = [self.layout.to_features(next_obs)]
        else:
            leaves = trees.get_leaves(next_obs)
            own = [leaves[path].reshape(-1, math.prod(self.layout.shapes[path])) for path in self._kept_paths]
        return np.hstack([*own, extracted]) if own else extracted

    def transform_demos(self, demos: Demos) -> Demos:
        """Replace each observation by its features.

        Args:
            demos: Episodes that match `layout`.

        Returns:
            Episodes that match `feature_layout`: the argument itself if there is no extractor.

        Raises:
            TrexError: The extractor fails, or its result is invalid.
        """
        if self.extractor is None:
            return demos
        previous_rows = np.arange(demos.lengths.sum()) - 1
        previous_rows[demos.starts] += 1
        blocks = []
        for rows in split_into_chunks(len(previous_rows), self.layout):
            next_obs = trees.take(demos.observations, rows)
            obs = trees.take(demos.observations, previous_rows[rows]) if self.step_features else next_obs
            blocks.append(self.compute_features(obs, next_obs))
        return demos.replace(observations=np.concatenate(blocks), feature_names=self.names)

    def add_illustrations(self, columns: Sequence[int], demos: Demos, features: Demos, limit: int) -> "FeatureMap":
        """Show features on frames of the demos.

        Args:
            columns: Feature indices. Those that the extractor does not describe are skipped.
            demos: Episodes that match `layout`.
            features: The result of `transform_demos` for them.
            limit: The maximum number of illustrations.

        Returns:
            A copy with `illustrations`.
        """
        illustrations: list[Illustration] = []
        for column in columns:
            name, values = self.names[column], features.observations[:, column]
            if len(illustrations) < limit and self.extractor and (description := self._describe_feature(name)):
                is_step = column in self.step_features
                pair = self._prepare(trees.take(demos.observations, _select_example_rows(values, is_step)))
                png = draw_frame_pair(*self.extractor.locate_feature(name, pair))
                illustrations.append(Illustration(name, description, is_step, png))
        return dataclasses.replace(self, illustrations=tuple(illustrations))

    def _describe_feature(self, name: str) -> str:
        return self.extractor.describe_feature(name) if self.extractor and name in self.extracted_names else ""

    @cached_property
    def _kept_paths(self) -> list[str]:
        replaced = self.extractor.image_paths if self.extractor else ()
        return [
            path
            for path, shape in self.layout.shapes.items()
            if path not in replaced and not is_image_shape(shape, path in self.byte_paths)
        ]

    def _require_independent_rows(self, batch: trees.Tree) -> None:
        """A function that normalises by its batch, or has a memory, would give a run other features than the fit."""
        last_row = trees.take(batch, [-1])
        in_batch, alone = self._extract_columns(batch, batch), self._extract_columns(last_row, last_row)
        for name, values in in_batch.items():
            if name not in alone or not np.isclose(values[-1], alone[name][0], rtol=1e-3, atol=1e-3):
                raise TrexError(
                    f"{self.options.features} gives one observation another {name!r} in a batch than alone. "
                    "Compute each row from that observation only."
                )

    def _prepare(self, batch: trees.Tree, image_paths: Collection[str] | None = None) -> trees.Tree:
        """Copy a batch into the demos' shapes and fixed data types, since a run converts observations to float32."""
        prepared: dict[str, Any] = {}
        leaves = trees.get_leaves(batch)
        for path, shape in self.layout.shapes.items():
            is_image = path not in self._kept_paths if image_paths is None else path in image_paths
            float_type = np.float32 if is_image else np.float64
            dtype = np.int64 if self.layout.kind == "discrete" else np.uint8 if path in self.byte_paths else float_type
            is_read_only = self.extractor and path in self.extractor.image_paths and not self.options.mask
            leaf = (np.asarray if is_read_only else np.array)(leaves[path], dtype).reshape(-1, *shape)
            for top, bottom, left, right in self.options.mask if is_image else ():
                view_channels_last(leaf)[..., top:bottom, left:right, :] = 0
            *parents, key = path.split("/")
            branch = prepared
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[key] = leaf
        return prepared.get("", prepared)

    def _extract_columns(self, obs: trees.Tree, next_obs: trees.Tree) -> dict[str, np.ndarray]:
        """Return each extracted feature as a vector. An output with further axes gives `key[0]`, `key[1]`."""
        assert self.extractor is not None
        name, prepared = self.options.features, self._prepare(next_obs)
        needs_obs = self.extractor.step_outputs and obs is not next_obs
        outputs = self.extractor.extract(self._prepare(obs) if needs_obs else prepared, prepared)
        if not isinstance(outputs, Mapping) or not outputs:
            raise TrexError(
                f'{name} returned {type(outputs).__name__}. Return a non-empty dict, as in {{"gap": array}}.'
            )
        row_count, columns = trees.count_rows(prepared), {}
        for key, output in outputs.items():
            array = np.asarray(output)
            if array.dtype.kind not in "biuf" or array.shape[:1] != (row_count,) or not array.size:
                raise TrexError(
                    f"{name} returned {array.dtype} of shape {array.shape} for {key!r}, on a batch of {row_count} "
                    "observations. Return numbers, with one row per observation."
                )
            if array.ndim == 1:
                columns[str(key)] = array
            else:
                columns |= {f"{key}[{index}]": column for index, column in enumerate(array.reshape(row_count, -1).T)}
        return columns

    def _compute_extracted_features(self, obs: trees.Tree, next_obs: trees.Tree) -> np.ndarray:
        """Return (rows, extracted features), float64."""
        source, features = self.options.features, np.zeros((len(self.extracted_names), trees.count_rows(next_obs)))
        indices = {name: index for index, name in enumerate(self.extracted_names) if name not in self.skipped_names}
        if not indices:
            return features.T
        columns = self._extract_columns(obs, next_obs)
        if missing := [name for name in indices if name not in columns]:
            raise TrexError(f"{source} does not return {missing[0]!r}, which the reward reads.")
        values = np.array([columns[name] for name in indices], float)
        if not (is_finite := np.isfinite(values).all(axis=1)).all():
            name = list(indices)[is_finite.argmin()]
            raise TrexError(f"{source} returned NaN or infinity for {name!r}. Return a finite value for every state.")
        features[list(indices.values())] = values
        return features.T


def _select_example_rows(values: np.ndarray, is_step: bool) -> list[int]:
    """Return the rows before and after a typical occurrence of an event, or those of a low and a high value."""
    if not is_step:
        return np.argsort(values)[(np.array(_EXAMPLE_QUANTILES) * len(values)).astype(int)].tolist()
    rows = np.flatnonzero(values) if values.any() else np.arange(len(values))
    row = int(rows[np.argsort(values[rows])[int(_EVENT_QUANTILE * len(rows))]])
    return [max(row - 1, 0), row]

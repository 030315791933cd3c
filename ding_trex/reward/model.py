"""A fitted, frozen reward."""

import dataclasses
import sys
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos, get_shapes, select_features
from ding_trex.errors import TrexError, add_error_context
from ding_trex.features.illustration import format_definitions
from ding_trex.files import PathLike
from ding_trex.reward import pursuit, storage
from ding_trex.reward.coverage import Coverage
from ding_trex.reward.feature_map import FeatureMap
from ding_trex.reward.formatting import Row, build_rows, format_table, label_rows
from ding_trex.reward.formula import CONSTANT_EXPRESSION, Formula, FormulaTerm
from ding_trex.reward.formula_file import build_reward_data, format_formula_file
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.options import FitOptions, ImportPermission, create_user_function, is_import_name
from ding_trex.reward.outliers import impute_outliers
from ding_trex.reward.progress import ProgressComponent
from ding_trex.reward.report import FitReport
from ding_trex.reward.storage import to_numpy
from ding_trex.reward.term_file import TermFile
from ding_trex.reward.term_types import STEP
from ding_trex.reward.transitions import Transitions, split_into_chunks

if TYPE_CHECKING:
    import torch

_CHANGED_CONSTANT_DISTANCE = 2.0  # the minimum demo distance when a feature that is constant in the demos has changed

_FeatureFunction = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Reward(storage.RewardData):
    """A learned reward function r(obs, next_obs, terminated), which reads neither actions nor true rewards.

    Get one from `fit` or `load_reward`. Its attribute `report` is the `FitReport` of its fit.

    The reward is the mean of an ensemble, in which each member computes `scale * sum(components) + offset`.
    `RewardData` documents the fields. A reward can be pickled.
    """

    @classmethod
    def from_constant(cls, demos: Demos, value: float) -> "Reward":
        """Create a reward that is equal on all steps.

        Args:
            demos: Define the observation layout and the coverage.
            value: The reward of each step.

        Returns:
            A reward with one ensemble member.
        """
        feature_map = FeatureMap.fit(demos, FitOptions(feature_names=demos.feature_names))
        transitions, encoder = Transitions(demos, feature_map.layout), feature_map.create_encoder()
        encoder.calibrate(transitions)
        formula = Formula([FormulaTerm(STEP, CONSTANT_EXPRESSION, float(value))], feature_map.names)
        report = FitReport.create_unfitted("constant", len(demos))
        return cls(feature_map, report, encoder, (formula,), Coverage.from_transitions(transitions, encoder))

    @property
    def options(self) -> FitOptions:
        """The options of the fit."""
        return self.feature_map.options

    @property
    def layout(self) -> ObservationLayout:
        """The structure of the observations that the reward accepts."""
        return self.feature_map.layout

    @cached_property
    def formula(self) -> Formula:
        """The reward without a network or progress: the ensemble's mean weights, with `scale` and `offset` applied."""
        return cast(Formula, self.components[0]).rescale(self.scale, self.offset)

    @property
    def has_network(self) -> bool:
        """Whether a network is a part of the reward."""
        return any(component.module is not None for component in self.components)

    @property
    def progress(self) -> ProgressComponent | None:
        """The progress component, if the reward has one."""
        last_component = self.components[-1]
        return last_component if isinstance(last_component, ProgressComponent) else None

    @cached_property
    def rows(self) -> list[Row]:
        """The rows of `explain`. Their `term_indices` refer to `formula.terms`."""
        return self._build_rows(all_terms=False)

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The names of the observation's own values, if the demos or the user gave any."""
        return self.options.feature_names

    @cached_property
    def uses_termination(self) -> bool:
        """Whether the reward depends on `terminated`."""
        return any(component.uses_termination for component in self.components)

    @cached_property
    def uses_previous_observation(self) -> bool:
        """Whether the reward depends on `obs`."""
        has_step_features = bool(self.feature_map.step_features)
        return has_step_features or any(component.uses_previous_observation for component in self.components)

    @property
    def control_cost_importance(self) -> float:
        """The summed relative importance of the squared-difference penalties, from 0 to 1."""
        return self.formula.control_cost_importance

    def __call__(self, obs: trees.Tree, next_obs: trees.Tree, terminated: Any) -> Any:
        """Compute the reward of one transition, or of each transition in a batch.

        Args:
            obs: The observation before the step, or a batch of them: arrays, tensors or dicts of them.
            next_obs: The observation after the step, in the same form.
            terminated: One flag for all rows, or one per row. Truncation does not count.

        Returns:
            A scalar or (rows,). It is a tensor on the device of `next_obs` if that is a tensor, and otherwise NumPy's.

        Raises:
            TrexError: The observations' shape differs from the demos', or the row counts differ.
        """
        rewards = self._evaluate_batch(self._evaluate_mean, 1, obs, next_obs, terminated, is_mean=True)[0]
        rewards = rewards.astype(np.float32)
        next_obs = self.layout.select_inputs(next_obs)
        rewards = rewards[0] if self.layout.is_single(next_obs) else rewards
        first_leaf = next(iter(trees.get_leaves(next_obs).values()))
        torch = sys.modules.get("torch")  # without torch there are no tensors, and it is slow to import
        return torch.as_tensor(rewards).to(first_leaf.device) if torch and torch.is_tensor(first_leaf) else rewards

    def decompose(self, obs: trees.Tree, next_obs: trees.Tree, terminated: Any) -> dict[str, np.ndarray]:
        """Split the rewards into the contributions of the rows of `explain`.

        Args:
            obs: The observations before the steps, or one observation.
            next_obs: The observations after the steps, in the same form.
            terminated: One flag for all rows, or one per row.

        Returns:
            For each of `rows` in order, a label such as `potential: abs(x)`, and its contribution to each step's
            reward, (steps,), float64. The contributions sum to the reward.

        Raises:
            TrexError: The observations' shape differs from the demos', or the row counts differ.
        """
        contributions = self._evaluate_batch(self._evaluate_rows, len(self.rows), obs, next_obs, terminated)
        return dict(zip(label_rows(self.rows), contributions, strict=True))

    def predict_members(self, obs: trees.Tree, next_obs: trees.Tree, terminated: Any) -> np.ndarray:
        """Compute the rewards of each ensemble member.

        Args:
            obs: The observations before the steps.
            next_obs: The observations after the steps.
            terminated: One flag for all rows, or one per row.

        Returns:
            (members, rows), float64.

        Raises:
            TrexError: The observations' shape differs from the demos', or the row counts differ.
        """
        return self._evaluate_batch(self.evaluate_features, self.components[0].member_count, obs, next_obs, terminated)

    def compute_demo_distance(self, obs: trees.Tree) -> np.ndarray:
        """Measure how far observations are from the demos.

        Args:
            obs: One observation or a batch.

        Returns:
            (rows,). A value above 1 is out of distribution. It is NaN for a reward that has no demos.
        """
        obs, row_count = self._convert_to_batch(obs)
        chunks = (trees.take(obs, rows) for rows in split_into_chunks(row_count, self.layout))
        features = (self.feature_map.compute_features(chunk, chunk) for chunk in chunks)
        return np.concatenate(list(map(self._compute_distance, features)))

    def compute_progress(self, obs: trees.Tree, terminated: Any = False) -> np.ndarray:
        """Estimate how much of the successful demos' way each observation has covered.

        Args:
            obs: One observation or a batch.
            terminated: Whether an observation is terminal: one flag for all rows, or one per row.

        Returns:
            (rows,): 0 at a typical initial state, 1 at the goal, and negative far from the demos.

        Raises:
            TrexError: The reward has no progress component, or the observations' shape differs from the demos'.
        """
        progress = self._require_progress()
        return self._evaluate_batch(lambda _, *inputs: progress.compute_progress(*inputs), 1, obs, obs, terminated)[0]

    def compute_pursuit_rewards(self, obs: trees.Tree, next_obs: trees.Tree) -> np.ndarray:
        """Reward steps for following the successful demos' direction, as a run's curriculum does at first.

        Args:
            obs: One observation before a step, or a batch.
            next_obs: The observations after the steps.

        Returns:
            (rows,): about as much as this reward gives for a step along the demos, both on such a step and at the goal.

        Raises:
            TrexError: The reward has no progress component, or the observations' shape differs from the demos'.
        """
        compute_rewards = partial(pursuit.compute_pursuit_rewards, self._require_progress())
        rewards = self._evaluate_batch(lambda *inputs: compute_rewards(*inputs[:2]), 1, obs, next_obs, False)[0]
        return self.scale * rewards + self.offset

    def score(self, demos: Demos, *, impute: bool = True) -> np.ndarray:
        """Compute the predicted return of each episode.

        Args:
            demos: Episodes, which need no ranking.
            impute: Whether missing-value codes, such as -999, and outliers are replaced as in a fit.

        Returns:
            (episodes,): the undiscounted sums of the rewards.

        Raises:
            TrexError: The observations do not match the reward's.
        """
        demos = select_features(demos, self.feature_names)
        self.layout.check_shapes(get_shapes(demos.observations))
        demos, feature_map = impute_outliers(demos)[0] if impute else demos, self.feature_map
        transitions = Transitions(feature_map.transform_demos(demos), feature_map.feature_layout, dtype=np.float64)
        return transitions.sum_by_episode(lambda steps: self._evaluate_mean(*transitions[steps])[0])

    def explain(self, *, all_terms: bool = False) -> str:
        """Describe the whole reward, from its current weights.

        Args:
            all_terms: List every term with its exact expression. By default, near-duplicate terms share a row, and so
                do all minor ones.

        Returns:
            A table with each row's origin, inclusion probability, share, type, weight and expression. The
            definitions of the main image features follow it.
        """
        table = format_table(self._build_rows(all_terms=all_terms))
        return "\n".join([table, *format_definitions(self.feature_map.illustrations)])

    def to_toml(self) -> str:
        """Write the reward as an editable file, which `load_reward`, `pretrained` and `terms` accept.

        Returns:
            TOML text that reproduces the rewards exactly. It omits the ensemble's spread and the demos' coverage.

        Raises:
            TrexError: A network or progress is a part of the reward.
        """
        if len(self.components) > 1:
            part = "a neural network" if self.has_network else "a progress component"
            raise TrexError(
                f"this reward includes {part}, which cannot be written as terms. Use its directory in place "
                "of a TOML file, or list its other terms with `ding-trex explain --all`."
            )
        return format_formula_file(self.formula, self.feature_map)

    def rescale(self, scale: float, offset: float) -> "Reward":
        """Apply an affine transform.

        Args:
            scale: The factor.
            offset: The constant to add on every step.

        Returns:
            The reward `scale * self + offset`. It shares its components with this one.
        """
        return dataclasses.replace(self, scale=float(scale * self.scale), offset=float(scale * self.offset + offset))

    def to(self, device: "str | torch.device") -> "Reward":
        """Move a network in place. A formula stays on the CPU, where it is faster.

        Args:
            device: The target device.

        Returns:
            This reward.
        """
        for component in self.components:
            if component.module is not None:
                component.module.to(device)
        return self

    def evaluate_features(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Compute each member's rewards from features, without validating or chunking them.

        Args:
            obs: (steps, *encoded_shape), from `feature_map.compute_features`.
            next_obs: The same shape.
            terminated: (steps,), boolean.

        Returns:
            (members, steps), float64.
        """
        first, *others = (component.evaluate(obs, next_obs, terminated) for component in self.components)
        return self.scale * sum(others, first) + self.offset

    def save(self, folder: PathLike) -> None:
        """Write `reward.json` and `weights.npz`, for `load_reward`.

        Args:
            folder: A new or empty directory.

        Raises:
            TrexError: The directory is not empty.
        """
        storage.write_state(folder, storage.export_state(self))

    def state_dict(self) -> dict[str, Any]:
        """Export the reward for a checkpoint.

        Returns:
            Plain values and CPU tensors, which `torch.load` accepts with `weights_only=True`.
        """
        import torch

        state = storage.export_state(self)
        return state | {"weights": {name: torch.tensor(array) for name, array in state["weights"].items()}}

    @classmethod
    def from_state_dict(cls, state: dict[str, Any], allow_import: ImportPermission = False) -> "Reward":
        """Restore a reward.

        Args:
            state: The result of `state_dict`, in any format version.
            allow_import: As in `read_reward`.

        Returns:
            The reward, on the CPU.

        Raises:
            TrexError: The state is incomplete or invalid.
        """
        return cls(**vars(storage.import_state(state, allow_import)))

    def _require_progress(self) -> ProgressComponent:
        if self.progress is None:
            raise TrexError("this reward has no progress component. Fit one with ranking='expert'.")
        return self.progress

    def _build_rows(self, *, all_terms: bool) -> list[Row]:
        weight = self.scale * self.progress.weight if self.progress else None
        return build_rows(self.formula.terms, has_network=self.has_network, progress_weight=weight, all_terms=all_terms)

    @cached_property
    def _needed_feature_maps(self) -> tuple[FeatureMap, FeatureMap]:
        """The maps of `obs` and of `next_obs` that compute only what `_evaluate_mean` reads."""
        feature_map, formula = self.feature_map, self.formula
        if len(self.components) > 1:
            return feature_map, feature_map
        return feature_map.select_features(formula.previous_features), feature_map.select_features(formula.features)

    def _evaluate_mean(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Return (1, steps). This skips the terms that only make the members differ."""
        other_rewards = self._evaluate_other_components(obs, next_obs, terminated)
        return self.formula.evaluate(obs, next_obs, terminated) + sum(other_rewards)

    def _evaluate_other_components(
        self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray
    ) -> list[np.ndarray]:
        """Return the mean rewards, (steps,), of each component after the formula."""
        return [
            self.scale * component.evaluate(obs, next_obs, terminated).mean(axis=0, dtype=float)
            for component in self.components[1:]
        ]

    def _evaluate_rows(self, obs: np.ndarray, next_obs: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        values = self.formula.weights[:, None] * self.formula.evaluate_terms(obs, next_obs, terminated)
        sums = [values[list(row.term_indices)].sum(axis=0) for row in self.rows if row.term_indices]
        contributions = [*sums, *self._evaluate_other_components(obs, next_obs, terminated)]
        return np.reshape(contributions, (len(self.rows), len(obs)))

    def _evaluate_batch(
        self,
        function: _FeatureFunction,
        output_count: int,
        obs: trees.Tree,
        next_obs: trees.Tree,
        terminated: Any,
        *,
        is_mean: bool = False,
    ) -> np.ndarray:
        """Validate a batch, and apply `function` to the features of each chunk. Return (outputs, rows)."""
        obs, row_count = self._convert_to_batch(obs)
        next_obs, next_row_count = self._convert_to_batch(next_obs)
        terminated = to_numpy(terminated).astype(bool).reshape(-1)
        if row_count != next_row_count or len(terminated) not in (1, row_count):
            raise TrexError(
                f"obs, next_obs and terminated have {row_count}, {next_row_count} and {len(terminated)} rows. "
                "Pass the same number of rows in each."
            )
        terminated = np.broadcast_to(terminated, row_count)
        outputs = np.empty((output_count, row_count))
        previous_map, next_map = self._needed_feature_maps if is_mean else (self.feature_map, self.feature_map)
        reads_previous_features = any(component.uses_previous_observation for component in self.components)
        for rows in split_into_chunks(row_count, self.layout):
            previous = trees.take(obs, rows)
            next_features = next_map.compute_features(previous, trees.take(next_obs, rows))
            features = previous_map.compute_features(previous, previous) if reads_previous_features else next_features
            outputs[:, rows] = function(features, next_features, terminated[rows])
        return outputs

    def _compute_distance(self, features: np.ndarray) -> np.ndarray:
        if self.coverage is None:
            return np.full(len(features), np.nan)
        distance = self.coverage(self.encoder(features))
        if self.encoder.layout.kind != "vector":
            return distance
        # The encoder maps constant features to 0, so a change in one of them needs a separate test.
        is_constant = np.isinf(self.encoder.std)
        is_constant[self.options.get_ignored_indices(self.feature_map.names)] = False
        is_constant[list(self.feature_map.step_features)] = False
        has_changed = ~np.isclose(features[:, is_constant], self.encoder.mean[is_constant], atol=1e-6).all(axis=1)
        return np.maximum(distance, has_changed * _CHANGED_CONSTANT_DISTANCE)

    def _convert_to_batch(self, obs: trees.Tree) -> tuple[trees.Tree, int]:
        """Return NumPy arrays with a leading batch axis, and that axis's length."""
        obs = trees.map_tree(to_numpy, self.layout.select_inputs(obs))
        obs = trees.take(obs, None) if self.layout.is_single(obs) else trees.map_tree(np.atleast_1d, obs)
        self.layout.check_shapes(get_shapes(obs))
        return obs, len(next(iter(trees.get_leaves(obs).values())))


def read_reward(path: PathLike, allow_import: ImportPermission = False) -> Reward:
    """Load a reward as `load_reward` does, but import the function in `features` only when the reward is called.

    Args:
        path: A saved reward's directory, or a TOML file of terms.
        allow_import: Whether the user's functions may be imported, or the names of those that may.

    Returns:
        The reward, which can be explained and exported without that function.

    Raises:
        TrexError: `path` holds no valid reward, or its network needs a function that may not be imported.
    """
    with add_error_context(path):
        if Path(path).expanduser().is_file() or Path(path).suffix == ".toml":
            return Reward(**vars(build_reward_data(TermFile.read(path), allow_import)))
        return Reward.from_state_dict(storage.read_state(path), allow_import)


def load_reward(folder: PathLike, *, allow_import: ImportPermission = False) -> Reward:
    """Load a saved reward. No code is run or imported without `allow_import`.

    Args:
        folder: A directory that `Reward.save` or `ding-trex fit` wrote, or a TOML file of terms.
        allow_import: Whether to import the functions that the reward names in `features` and `network`. It may also be
            a list of the "module:function" names that are allowed.

    Returns:
        The reward, on the CPU.

    Raises:
        TrexError: There is no valid reward, its format is newer, or it needs a function that may not be imported.
    """
    reward = read_reward(folder, allow_import)
    if (name := reward.options.features) and is_import_name(name):
        with add_error_context(folder):
            create_user_function(name, allow_import).load()
    return reward

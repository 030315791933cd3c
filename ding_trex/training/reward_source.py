"""The origin of a run's reward: demos to fit, or a saved reward."""

from contextlib import chdir
from pathlib import Path
from typing import Any

from ding_trex import runs, trees
from ding_trex.callable_import import import_callable
from ding_trex.console import logger
from ding_trex.demos import DI_ENGINE_EPISODES_FILE, RANKING_KEYWORDS, Demos, get_shapes, load_demos, select_features
from ding_trex.errors import TrexError, add_error_context
from ding_trex.feedback.history import read_round_records
from ding_trex.learning.fitting import fit
from ding_trex.learning.image_features import select_extractor
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.model import Reward, load_reward
from ding_trex.reward.report import SIMILARITY_FORM
from ding_trex.training.mismatch_detection import TransitionSample
from ding_trex.training.mismatch_monitor import MismatchMonitor
from ding_trex.training.precision import require_float32_precision
from ding_trex.training.settings import RewardModelConfig


class RewardSource:
    """Load and validate the files that the settings name. Fitting is deferred to `load_or_fit_reward`.

    Args:
        settings: The `reward_model` section.
        exp_name: The directory in which to look for the built-in T-REX's pickles if `demos` is not set.
        earlier_run: The run that is resumed. Its reward, or with a judge its demos, replace those in `settings`.
        launch_directory: The base of relative paths.
        step_limit: The environment's episode time limit, which distinguishes truncations in the demos.

    Attributes:
        demos: The demos, if any. With a judge, there may be neither demos nor a saved reward.
        saved_reward: The pretrained or resumed reward, if any.
        paths: The demos or the saved reward that were loaded.
        terms_path: The file of terms that was loaded, if any.
        settings: The argument, with the content of a file of terms in place of its path.

    Raises:
        TrexError: A file cannot be read, or the demos have no ranking and there is no judge.
    """

    def __init__(
        self,
        settings: RewardModelConfig,
        exp_name: str | None = None,
        earlier_run: Path | None = None,
        launch_directory: Path = Path(),
        step_limit: int | None = None,
    ) -> None:
        self.settings = settings
        self._launch_directory = launch_directory
        self._earlier_run = earlier_run
        self.demos: Demos | None = None
        self.saved_reward: Reward | None = None
        self.paths: list[Path] = []
        self.terms_path: Path | None = None
        for name in settings.fit.import_names:
            import_callable(name, launch_directory)  # later imports find the module, whatever the working directory
        if isinstance(settings.fit.terms, str):
            self._load_terms(settings.fit.terms, earlier_run)
        if earlier_run and settings.judge:
            if (earlier_run / runs.DEMOS).exists():
                self.paths = [earlier_run / runs.DEMOS]
                self.demos = load_demos(self.paths)
        elif earlier_run or settings.pretrained:
            self.paths = [earlier_run / runs.REWARD if earlier_run else self._resolve_path(str(settings.pretrained))]
            self.saved_reward = self._load_reward(self.paths[0])
        elif paths := self._find_demo_paths(exp_name):
            self.paths = paths
            self.demos = self._load_demos(settings.step_limit or step_limit)

    @property
    def name(self) -> str:
        """The loaded paths, for messages."""
        return ", ".join(map(str, self.paths))

    def get_layout(self) -> ObservationLayout | None:
        """Return the layout of the observations that the reward reads.

        Returns:
            The layout, or None if there is a judge and no demos.

        Raises:
            TrexError: There are no demos, no saved reward and no judge.
        """
        if self.saved_reward:
            return self.saved_reward.layout
        if self.settings.judge and not self.demos:
            return None
        return ObservationLayout.from_observations(self._require_demos().observations)

    def check_shapes(self, observations: trees.Tree) -> None:
        """Check that the reward can read an environment's observations.

        Args:
            observations: A batch from the environment.

        Raises:
            TrexError: Their shapes differ from the demos' or the saved reward's.
        """
        if layout := self.get_layout():
            with add_error_context(self.name):
                layout.check_shapes(get_shapes(observations))

    def create_mismatch_monitor(self, observation_space: Any) -> MismatchMonitor | None:
        """Create the monitor that compares the demos with a run's first steps.

        Args:
            observation_space: The environment's gym or gymnasium space.

        Returns:
            The monitor, or None if `allow_mismatch` is set or there are no continuous observations to compare.
        """
        layout, saved = self.get_layout(), self.saved_reward
        if self.settings.allow_mismatch or layout is None or layout.kind == "discrete":
            return None
        if self.demos:
            sample = TransitionSample.from_demos(self.demos)
            feature_names, options = self.demos.feature_names, self.settings.fit
        elif saved and saved.sample:
            sample = TransitionSample(**saved.sample)
            feature_names, options = saved.feature_names, saved.options
        else:
            return None
        feature_names = feature_names or layout.default_feature_names
        has_extractor = select_extractor(self.demos, options) if self.demos else options.features
        ignored_indices = options.get_ignored_indices(feature_names, strict=not has_extractor)
        return MismatchMonitor(self.name, sample, layout, observation_space, feature_names, ignored_indices)

    def load_or_fit_reward(self, seed: int, device: str, policy_discount: float | None = None) -> Reward:
        """Return the saved reward or a new fit, and log its formula and accuracy.

        Args:
            seed: The seed of the fit, unless the settings have one.
            device: The reward's torch device.
            policy_discount: The policy's discount, if known.

        Returns:
            The reward, on `device`.

        Raises:
            TrexError: There are no demos, or a new run's reward needs float64 observations, or it is 0 or no better
                than chance without `allow_chance`.
        """
        reward, settings = self.saved_reward, self.settings
        if reward is None:
            demos = self._require_demos()
            logger.info(f"fitting a reward to {len(demos)} episodes from {self.name}")
            options = settings.get_fit_options(device, policy_discount)
            fit_seed = seed if settings.seed is None else settings.seed
            reward = fit(demos, fit_seed, allow_chance=settings.allow_chance, **options)
        else:
            logger.info(f"using the reward in {self.name}")
        if not self._earlier_run:
            self._require_better_than_chance(reward)
            with add_error_context(self.name):
                require_float32_precision(reward)
        for line in [*reward.explain().splitlines(), *reward.report.lines()]:
            logger.info(line)
        return reward.to(device)

    def needs_expert_rounds(self, reward: Reward) -> bool:
        """Check whether a run without a judge refits its reward in rounds.

        Args:
            reward: The result of `load_or_fit_reward`.

        Returns:
            Whether it is a similarity reward, from this run's demos or from the rounds of the resumed run.
        """
        has_demos = bool(read_round_records(self._earlier_run)) if self._earlier_run else self.demos is not None
        return has_demos and reward.report.form == SIMILARITY_FORM

    def _require_better_than_chance(self, reward: Reward) -> None:
        if self.settings.allow_chance:
            return
        if failure := reward.report.describe_failed_test():
            raise TrexError(
                f"{self.name}: {failure}. A policy would learn from noise. What helps: more ranked episodes or labels "
                "(`ding-trex rank` continues a label file), episodes that differ more, observations that show what you "
                "ranked by, and a check that each rank belongs to its episode. With reward_model.judge, the run asks "
                "for more comparisons itself. To train anyway, set reward_model.allow_chance=True."
            )
        if len(reward.components) == 1 and not reward.formula.weights.any():
            raise TrexError(
                f"{self.name}: the reward is 0 on every step, so a policy would learn nothing. Fit it again, to more "
                "ranked episodes. To train anyway, set reward_model.allow_chance=True."
            )

    def _require_demos(self) -> Demos:
        if self.demos is None:
            raise TrexError(
                "there is nothing to learn from. Set reward_model.demos to a file of ranked demonstrations, "
                "reward_model.pretrained to a saved reward, or reward_model.judge to have episodes compared. "
                "To record demos, run: ding-trex demos CONFIG --out demos.npz. With `--checkpoints DIR`, it uses an "
                "existing run, such as the built-in T-REX's expert_model_path."
            )
        return self.demos

    def _load_reward(self, path: Path) -> Reward:
        if self._launch_directory.resolve() == Path.cwd():
            return load_reward(path, allow_import=self.settings.import_permission)
        path = path.absolute()
        with chdir(self._launch_directory):  # the reward's functions are imported from the working directory
            return load_reward(path, allow_import=self.settings.import_permission)

    def _load_terms(self, path: str, earlier_run: Path | None) -> None:
        """Read the file or, on a resume, keep the terms of the earlier reward, since the file may have changed."""
        options = self.settings.fit
        if earlier_run and (earlier_run / runs.REWARD).is_dir():
            earlier = self._load_reward(earlier_run / runs.REWARD).options
            options = options.model_copy(update={"terms": earlier.terms, "feature_names": earlier.feature_names})
        else:
            self.terms_path = self._resolve_path(path)
            options = options.load_terms(self._launch_directory)
        self.settings = self.settings.model_copy(update={"fit": options})

    def _load_demos(self, step_limit: int | None) -> Demos:
        settings = self.settings
        is_path = settings.ranking not in (None, *RANKING_KEYWORDS)
        ranking = self._resolve_path(str(settings.ranking)) if is_path else settings.ranking
        demos = load_demos(self.paths, ranking, columns=settings.columns, fields=settings.fields, step_limit=step_limit)
        with add_error_context(self.name):
            demos = select_features(demos, settings.fit.feature_names)
            if not settings.judge:
                demos.require_supervision()
        return demos

    def _find_demo_paths(self, exp_name: str | None) -> list[Path]:
        """Return the paths in `demos`, or else the first pickle that DI-engine's `trex_collecting_data` wrote."""
        if demos := self.settings.demos:
            return [self._resolve_path(path) for path in ([demos] if isinstance(demos, str) else demos)]
        directories = filter(None, (exp_name, self.settings.data_path))
        pickles = (self._resolve_path(directory) / DI_ENGINE_EPISODES_FILE for directory in directories)
        return [path for path in pickles if path.is_file()][:1]

    def _resolve_path(self, path: str) -> Path:
        return self._launch_directory / Path(path).expanduser()

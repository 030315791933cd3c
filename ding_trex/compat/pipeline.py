"""The interface through which a run reads and adjusts the DI-engine pipeline that trains it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Protocol

from ding.envs import BaseEnvManager, BaseEnvTimestep
from ding.worker import BaseLearner, IBuffer, InteractionSerialEvaluator
from easydict import EasyDict

from ding_trex.compat.policy import PolicyMode

HookPosition = Literal["before_run", "before_iter", "after_iter", "after_run"]
TransitionTransform = Callable[[dict[str, Any], BaseEnvTimestep], dict[str, Any]]


class Pipeline(Protocol):
    """A running serial pipeline.

    Its components can be read once it has built them. A component that it never builds is None.

    Attributes:
        launch_directory: The working directory at launch. With several seeds, `ding` has since changed it.
        requested_steps: The step budget given at launch, if any.
        uncompiled_config: The user's config before defaults are merged in, if the pipeline was found while compiling
            it. Changes take effect until the run directory is created.
        creates_directory: Whether DI-engine creates a new run directory, as opposed to reusing `exp_name`.
    """

    launch_directory: Path
    requested_steps: float | None
    uncompiled_config: EasyDict | None
    creates_directory: bool

    @property
    def explicit_reward_model_keys(self) -> set[str]:
        """The `reward_model` keys that the user wrote. Empty for a resumed run, whose config has all defaults."""

    @property
    def config(self) -> EasyDict:
        """The compiled config."""

    @property
    def learner(self) -> BaseLearner:
        """The learner, which stays available after `release`."""

    @property
    def policy(self) -> PolicyMode:
        """The learner's policy."""

    @property
    def collector(self) -> Any:
        """The collector: an `ISerialCollector`, or None."""

    @property
    def evaluator(self) -> InteractionSerialEvaluator | None:
        """The evaluator."""

    @property
    def buffer(self) -> IBuffer | None:
        """The buffer that the learner's data pass through. The on-policy pipelines build one but do not use it."""

    @property
    def env_manager(self) -> BaseEnvManager | None:
        """The collector's environments."""

    def uses_logger(self, tb_logger: Any) -> bool:
        """Return whether the pipeline's learner writes to the TensorBoard writer `tb_logger`."""

    def register_hook(self, position: HookPosition, callback: Callable[[], None], *, first: bool = False) -> None:
        """Add a hook to the learner.

        Args:
            position: When the learner calls the hook.
            callback: The function to call.
            first: Call it before DI-engine's own hooks, which log and save checkpoints. By default it comes after.
        """

    def fill_missing_keys(self) -> None:
        """Supply the settings that the pipelines read, but that a config or a policy such as `ppo` may lack."""

    def skip_training(self) -> None:
        """Make the loop reach its test of the step budget without a collection or an update.

        Raises:
            TrexError: The pipeline has no setting for that.
        """

    def intercept_collection(self, env_manager: Any, transform: TransitionTransform) -> None:
        """Insert a proxy between one of DI-engine's collectors and its environments.

        Args:
            env_manager: The proxy that the collector steps from now on.
            transform: Maps each transition and its timestep to the transition that the collector keeps.
        """

    def close_components(self) -> None:
        """After a failure, close the collector, the evaluator and the buffer, and end the environments' processes."""

    def release(self) -> None:
        """Drop the references to the components, so that they close as usual when the pipeline returns."""

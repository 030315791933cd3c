"""The implementation of `Pipeline` that reads a pipeline's local variables from the call stack.

DI-engine gives a reward model only its own config, a device and a TensorBoard writer. Preventing leakage of the true
reward also requires the policy, the collector and the evaluator, which exist only as locals of the calling function.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from types import FrameType
from typing import Any

from ding.config import compile_config
from ding.envs import BaseEnvManager
from ding.worker import BaseLearner, IBuffer, InteractionSerialEvaluator, ISerialCollector, LearnerHook
from easydict import EasyDict

from ding_trex.compat.configs import get_explicit_keys, set_default
from ding_trex.compat.pipeline import HookPosition, Pipeline, TransitionTransform
from ding_trex.compat.policy import PolicyMode, get_config, get_optional_attribute
from ding_trex.compat.step_budget import get_requested_steps
from ding_trex.console import logger
from ding_trex.errors import TrexError

_FIRST_HOOK_PRIORITY = 0  # DI-engine's own hooks have priority 20
_LAST_HOOK_PRIORITY = 100


def find_compiling_pipeline() -> Pipeline | None:
    """Return the training pipeline whose call to `compile_config` is on the stack, or None."""
    for frame in iterate_callers():
        if frame.f_code is compile_config.__code__:
            caller = frame.f_back
            if caller and frame.f_locals["save_cfg"] and "max_env_step" in caller.f_locals:
                return _FramePipeline(caller, compile_frame=frame)
            return None
    return None


def find_pipeline_by_logger(tb_logger: Any) -> Pipeline | None:
    """Return the calling pipeline whose learner writes to the TensorBoard writer `tb_logger`, or None."""
    for frame in iterate_callers():
        is_component = _get_function_name(frame).startswith(("ding_trex.", "ding.worker."))
        if not is_component and _has_learner_with_logger(frame, tb_logger):
            return _FramePipeline(frame)
    return None


class _FramePipeline:
    """A `Pipeline` over the frame of a pipeline function. The protocol documents each member."""

    def __init__(self, frame: FrameType, compile_frame: FrameType | None = None) -> None:
        cli_frames = (caller for caller in iterate_callers() if _get_function_name(caller) == "ding.entry.cli.cli")
        cli_frame = next(cli_frames, None)
        self._frame: FrameType | None = frame
        self.launch_directory = Path(cli_frame.f_locals.get("origin_root", ".") if cli_frame else ".")
        self.requested_steps = get_requested_steps(frame.f_locals.get("max_env_step"), from_cli=cli_frame is not None)
        self.uncompiled_config: EasyDict | None = compile_frame.f_locals["cfg"] if compile_frame else None
        self.creates_directory: bool = compile_frame is not None and compile_frame.f_locals["renew_dir"]

    @property
    def explicit_reward_model_keys(self) -> set[str]:
        return get_explicit_keys((self.uncompiled_config or {}).get("reward_model", {}))

    @cached_property
    def config(self) -> EasyDict:
        return self._frame.f_locals.get("cfg", EasyDict()) if self._frame else EasyDict()

    @cached_property
    def learner(self) -> BaseLearner:
        return _find_local(self._frame, BaseLearner)

    @property
    def policy(self) -> PolicyMode:
        return self.learner.policy

    @cached_property
    def collector(self) -> Any:
        return _find_local(self._frame, ISerialCollector)

    @cached_property
    def evaluator(self) -> InteractionSerialEvaluator | None:
        return _find_local(self._frame, InteractionSerialEvaluator)

    @cached_property
    def buffer(self) -> IBuffer | None:
        if self._frame and _get_function_name(self._frame).endswith("_onpolicy"):
            return None
        return _find_local(self._frame, IBuffer)

    @cached_property
    def env_manager(self) -> BaseEnvManager | None:
        return getattr(self.collector, "_env", None) or _find_local(self._frame, BaseEnvManager)

    def uses_logger(self, tb_logger: Any) -> bool:
        return _has_learner_with_logger(self._frame, tb_logger)

    def register_hook(self, position: HookPosition, callback: Callable[[], None], *, first: bool = False) -> None:
        priority = _FIRST_HOOK_PRIORITY if first else _LAST_HOOK_PRIORITY
        self.learner.register_hook(_CallbackHook(position, priority, callback))

    def fill_missing_keys(self) -> None:
        set_default(self.config.get("reward_model", EasyDict()), "clear_buffer_per_iters", 1)
        set_default(get_config(self.policy).learn, "update_per_collect", 1)
        if get_optional_attribute(self.policy, "priority") is None:
            self.policy.set_attribute("priority", False)

    def skip_training(self) -> None:
        if not (self._frame and ".serial_pipeline_reward_model_" in _get_function_name(self._frame)):
            raise TrexError(
                "the resumed run has reached its step budget, and this pipeline always trains at least once. Give a "
                "larger `max_env_step`, or write the run's summary with `ding-trex resume`."
            )
        self.config.reward_model.target_new_data_count = 0
        self.config.policy.learn.update_per_collect = 0

    def intercept_collection(self, env_manager: Any, transform: TransitionTransform) -> None:
        original = self.policy.get_attribute("process_transition")

        def process_transition(obs: Any, policy_output: Any, timestep: Any) -> dict[str, Any]:
            return transform(original(obs, policy_output, timestep), timestep)

        # The random warm-up reads the function from the policy again, so both copies are replaced.
        self.policy.set_attribute("process_transition", process_transition)
        self.collector.reset_policy(self.collector._policy._replace(process_transition=process_transition))
        self.collector._env = env_manager

    def close_components(self) -> None:
        for component_class in (ISerialCollector, InteractionSerialEvaluator, IBuffer):
            if (component := _find_local(self._frame, component_class)) is None:
                continue
            try:
                component.close()
            except Exception as error:  # raising it would replace the failure that ended the run
                logger.warning(f"WARNING: closing {type(component).__name__} after the failure raised {error!r}")
        # The `subprocess` manager stops closing at its first dead worker.
        for worker in vars(self.env_manager).get("_subprocesses", {}).values() if self.env_manager else ():
            worker.kill()

    def release(self) -> None:
        self._frame = None
        for name in ("collector", "evaluator", "buffer", "env_manager"):
            self.__dict__.pop(name, None)


class _CallbackHook(LearnerHook):
    def __init__(self, position: HookPosition, priority: int, callback: Callable[[], None]) -> None:
        super().__init__(f"trex_{position}", priority, position=position)
        self._callback = callback

    def __call__(self, engine: BaseLearner) -> None:
        self._callback()


def iterate_callers() -> Iterator[FrameType]:
    """Yield the frames of the call stack, from the innermost outwards."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _get_function_name(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"


def _find_local(frame: FrameType | None, base_class: type) -> Any:
    values = frame.f_locals.values() if frame else ()
    return next((value for value in values if issubclass(type(value), base_class)), None)


def _has_learner_with_logger(frame: FrameType | None, tb_logger: Any) -> bool:
    learner = _find_local(frame, BaseLearner)
    return learner is not None and learner.tb_logger is tb_logger

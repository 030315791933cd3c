"""The entry in DI-engine's `SERIAL_COLLECTOR_REGISTRY`."""

from typing import Any

from ding.envs import BaseEnvManager
from ding.utils import SERIAL_COLLECTOR_REGISTRY
from easydict import EasyDict

from ding_trex.collect.collector import BatchedCollector
from ding_trex.training import active_run


@SERIAL_COLLECTOR_REGISTRY.register("trex")
class TrexCollector(BatchedCollector):
    """A `BatchedCollector` whose callbacks are the run of the pipeline that builds it.

    Args:
        cfg: The compiled `policy.collect.collector` section.
        env: The environments to step.
        policy: The policy's `collect_mode`.
        tb_logger: The pipeline's TensorBoard writer, which identifies the run. Without it there are no callbacks.
        exp_name: Unused; part of DI-engine's constructor signature.
        instance_name: Unused; part of DI-engine's constructor signature.
    """

    def __init__(
        self,
        cfg: EasyDict,
        env: BaseEnvManager,
        policy: Any,
        tb_logger: Any = None,
        exp_name: str = "default_experiment",
        instance_name: str = "collector",
    ) -> None:
        super().__init__(cfg, env, policy, active_run.join_run(tb_logger))

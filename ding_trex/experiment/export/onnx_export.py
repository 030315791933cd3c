"""Export of a run's final policy as an ONNX model."""

import inspect
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ding_trex import trees
from ding_trex.compat.policy import get_eval_model, get_model
from ding_trex.errors import TrexError, add_error_context, import_optional_module
from ding_trex.experiment.export.policy_loader import TrainedPolicy
from ding_trex.files import require_unused_path, write_atomically
from ding_trex.subsampling import subsample_indices
from ding_trex.training.rollout_runner import RolloutRunner

_VALIDATION_EPISODE_COUNT = 2
_MAX_VALIDATION_OBSERVATIONS = 64
_ACTION_TOLERANCE = 1e-3  # relative, and absolute in the units of the action space
_TRACING_BATCH_SIZE = 3  # rows; `torch.export` would treat a size of 1 as a constant


class _BatchActor(nn.Module):
    """The policy in evaluation mode, as a module that takes the leaves of a batch in `trees.get_leaves` order."""

    def __init__(self, runner: RolloutRunner, action_converter: Any, example: trees.Tree) -> None:
        super().__init__()
        self.model = get_model(runner.policy.eval_mode).cpu()
        self._forward_eval = get_eval_model(runner.policy.eval_mode).forward
        has_modes = "mode" in inspect.signature(self.model.forward).parameters
        self._forward_kwargs = {"mode": "compute_actor"} if has_modes else {}
        self._action_converter = action_converter
        leaf_ids = [id(leaf) for leaf in trees.get_leaves(example).values()]
        self._leaf_indices = trees.map_tree(lambda leaf: leaf_ids.index(id(leaf)), example)

    def forward(self, leaves: list[Tensor]) -> Tensor:
        """Compute a batch of actions in the environment's action space."""
        obs = trees.map_tree(lambda index: leaves[index], self._leaf_indices)
        output = self._forward_eval(obs, **self._forward_kwargs)
        # SAC's model returns the Gaussian's parameters, and its deterministic action is the tanh of the mean.
        action = output["action"] if "action" in output else output["logit"][0].tanh()
        return self._action_converter(action) if self._action_converter else action


def export_onnx(run: Path, output_path: Path) -> str:
    """Write a run's final policy as ONNX, after checking that the model reproduces its actions on new episodes.

    Args:
        run: The directory of a finished run.
        output_path: The `.onnx` file to create.

    Returns:
        The model's signature: the names, types and shapes of its inputs and outputs.

    Raises:
        TrexError: `output_path` exists, the `onnx` extra is missing, `run` is not a finished run, or the policy has
            no equivalent ONNX model.
    """
    require_unused_path(output_path)
    onnxruntime = import_optional_module("onnxruntime", "onnx")
    import_optional_module("onnxscript", "onnx")
    runner = RolloutRunner.from_run(run)
    policy = TrainedPolicy(runner)
    rows = trees.concatenate([episode.observations for episode in runner.run(_VALIDATION_EPISODE_COUNT)])
    indices = subsample_indices(len(next(iter(trees.get_leaves(rows).values()))), _MAX_VALIDATION_OBSERVATIONS)
    observations = trees.map_tree(lambda leaf: leaf[indices].astype(np.float32), rows)
    expected = np.array([policy(trees.take(observations, index)) for index in range(len(indices))])
    inputs = {f"obs/{path}".rstrip("/"): leaf for path, leaf in trees.get_leaves(observations).items()}
    with add_error_context(run):
        model = _convert_to_onnx(runner, policy.action_converter, observations, inputs)
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        (actual,) = session.run(None, {node.name: inputs[node.name] for node in session.get_inputs()})
        _require_equal_actions(actual.ravel(), expected.ravel())
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(model)
    return f"{_format_nodes(session.get_inputs())} -> {_format_nodes(session.get_outputs())}"


def _convert_to_onnx(
    runner: RolloutRunner, action_converter: Any, observations: trees.Tree, inputs: dict[str, np.ndarray]
) -> bytes:
    """Trace the policy, and return the serialised model. `inputs` has the leaves of `observations` by input name."""
    examples = [torch.tensor(leaf[:_TRACING_BATCH_SIZE]) for leaf in inputs.values()]
    dynamic_axes = {0: torch.export.Dim("batch")}
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)  # they log every rewrite of the graph
    try:
        with warnings.catch_warnings(record=True):
            program = torch.onnx.export(
                _BatchActor(runner, action_converter, observations).eval(),
                (examples,),
                input_names=list(inputs),
                output_names=["action"],
                dynamic_shapes=([dynamic_axes] * len(examples),),
                verbose=False,
            )
    except (RuntimeError, NotImplementedError) as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0] or "its model does not compute the action"
        raise TrexError(
            f"this policy cannot be exported as ONNX ({cause}). Use ding_trex.load_policy instead."
        ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        node.ClearField("metadata_props")  # stack traces, which contain local file paths
    return model.SerializeToString()


def _require_equal_actions(actual: np.ndarray, expected: np.ndarray) -> None:
    if actual.size != expected.size or not np.allclose(actual, expected, _ACTION_TOLERANCE, _ACTION_TOLERANCE):
        raise TrexError(
            f"the ONNX model's actions differ from this policy's by more than {_ACTION_TOLERANCE:g}. "
            "Use ding_trex.load_policy instead."
        )


def _format_nodes(nodes: list[Any]) -> str:
    """Format a session's inputs or outputs, as in `obs float[batch, 8]`."""
    descriptions = []
    for node in nodes:
        dtype = node.type.removeprefix("tensor(").removesuffix(")")
        descriptions.append(f"{node.name} {dtype}[{', '.join(map(str, node.shape))}]")
    return ", ".join(descriptions)

"""Evaluates expressions as one straight-line NumPy program, with common subexpressions computed once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_trex.reward.expressions.functions import Operation
from ding_trex.reward.expressions.parser import Call, Feature, Node

_MAX_CHUNK_VALUES = 1 << 22  # over all registers
_MAX_CHUNK_STEPS = 1024  # so that a chunk's features stay in the cache while their columns are copied


class Program:
    """The instructions that compute several expressions.

    Args:
        expressions: Results of `parse_expression`.

    Attributes:
        features: The features that the expressions read, each with the index of its register.
    """

    def __init__(self, expressions: Sequence[Node]) -> None:
        self.features: dict[Feature, int] = {}
        self._initial_registers: list[Any] = []
        self._instructions: list[tuple[int, Operation, list[int]]] = []
        registers: dict[Node, int] = {}
        self._outputs = [self._add_node(node, registers) for node in expressions]
        # Releasing a register after its last use lets the next instruction reuse its memory, which is in the cache.
        last_uses = {source: target for target, _, sources in self._instructions for source in sources}
        self._released_registers: dict[int, list[int]] = {target: [] for target, _, _ in self._instructions}
        for source in last_uses.keys() - self._outputs:
            self._released_registers[last_uses[source]].append(source)

    def __call__(self, obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
        """Evaluate the expressions. An undefined operation gives NaN or infinity, without a warning.

        Args:
            obs: (steps, features).
            next_obs: (steps, features).

        Returns:
            (expressions, steps), float64.
        """
        values = np.empty((len(self._outputs), len(obs)))
        chunk_size = min(1 + _MAX_CHUNK_VALUES // (1 + len(self._initial_registers)), _MAX_CHUNK_STEPS)
        with np.errstate(all="ignore"):
            for start in range(0, len(obs), chunk_size):
                rows = slice(start, start + chunk_size)
                self._run_instructions(obs[rows], next_obs[rows], values[:, rows])
        return values

    def _run_instructions(self, obs: np.ndarray, next_obs: np.ndarray, values: np.ndarray) -> None:
        registers = self._initial_registers.copy()
        for (column, is_previous), target in self.features.items():
            registers[target] = (obs if is_previous else next_obs)[:, column].astype(float)
        for target, operation, sources in self._instructions:
            registers[target] = operation(*[registers[source] for source in sources])
            for source in self._released_registers[target]:
                registers[source] = None
        for row, source in enumerate(self._outputs):
            values[row] = registers[source]

    def _add_node(self, node: Node, registers: dict[Node, int]) -> int:
        """Return the index of the register that holds the node's value."""
        if node not in registers:
            sources = (
                [self._add_node(operand, registers) for operand in node.operands] if isinstance(node, Call) else []
            )
            target = registers[node] = len(self._initial_registers)
            self._initial_registers.append(np.array(node) if isinstance(node, float) else None)
            if isinstance(node, Call):
                self._instructions.append((target, node.operation, sources))
            elif isinstance(node, Feature):
                self.features[node] = target
        return registers[node]

"""Kernels that are 1 at a goal and decay exponentially away from it."""

from collections.abc import Sequence

import numpy as np

from ding_trex.reward.basis.base import BASIS_FUNCTIONS, BasisFunction
from ding_trex.reward.basis.text import format_l1_norm
from ding_trex.reward.inputs import Inputs

KERNEL_CLIP = 0.2  # the kernel value at which the clipped kernel saturates
_MAX_EXPONENT = 80  # exp(-80) is still a normal float32


class LaplacianKernel(BasisFunction):
    """f = exp(-sum(|u|))."""

    name = "peak"
    has_non_negative_weight = True

    def transform_input(self, values: np.ndarray) -> np.ndarray:
        """Return the absolute values."""
        return np.abs(values)

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Apply the exponential decay."""
        return np.exp(-np.minimum(sums, np.float32(_MAX_EXPONENT)))

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the exponential of the negative L1 norm."""
        return 1, f"exp(-{format_l1_norm(inputs, names)})"


class ClippedLaplacianKernel(LaplacianKernel):
    """f = min(exp(-sum(|u|)) / KERNEL_CLIP, 1)."""

    name = "plateau"
    has_non_negative_weight = False

    def transform_sum(self, sums: np.ndarray) -> np.ndarray:
        """Apply the decay, and clip it."""
        return np.minimum(super().transform_sum(sums) / KERNEL_CLIP, 1)

    def format_term(self, inputs: Inputs, names: Sequence[str]) -> tuple[float, str]:
        """Write the clipped kernel."""
        _, kernel = super().format_term(inputs, names)
        return 1, f"min({kernel} / {KERNEL_CLIP}, 1)"


LAPLACIAN_KERNEL = BASIS_FUNCTIONS.register(LaplacianKernel())
CLIPPED_LAPLACIAN_KERNEL = BASIS_FUNCTIONS.register(ClippedLaplacianKernel())

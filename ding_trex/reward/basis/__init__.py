"""The basis functions of a formula. Every module in this package is imported, and registers its own."""

from ding_trex.registry import import_submodules
from ding_trex.reward.basis.base import BASIS_FUNCTIONS, BasisFunction
from ding_trex.reward.basis.box import BOX
from ding_trex.reward.basis.control_costs import EFFORT_PENALTY, MOTION_PENALTY
from ding_trex.reward.basis.distances import DISTANCE, L1_DISTANCE, SQUARED_DISTANCE
from ding_trex.reward.basis.indicators import BALL, THRESHOLD
from ding_trex.reward.basis.kernels import CLIPPED_LAPLACIAN_KERNEL, LAPLACIAN_KERNEL
from ding_trex.reward.basis.linear import CONSTANT, LINEAR
from ding_trex.reward.basis.products import Product
from ding_trex.reward.basis.radial import PROXIMITY, RING, SQUARED_RING

__all__ = [
    "BALL",
    "BASIS_FUNCTIONS",
    "BOX",
    "CLIPPED_LAPLACIAN_KERNEL",
    "CONSTANT",
    "DISTANCE",
    "EFFORT_PENALTY",
    "L1_DISTANCE",
    "LAPLACIAN_KERNEL",
    "LINEAR",
    "MOTION_PENALTY",
    "PROXIMITY",
    "RING",
    "SQUARED_DISTANCE",
    "SQUARED_RING",
    "THRESHOLD",
    "BasisFunction",
    "Product",
]

import_submodules(__name__)

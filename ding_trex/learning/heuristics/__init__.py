"""Rules that adjust a fitted formula for policy optimisation. Every module here is imported, and registers its own."""

from ding_trex.learning.heuristics.base import (
    HEURISTICS,
    FormulaDraft,
    RewardHeuristic,
    apply_heuristics,
    get_heuristics,
)
from ding_trex.registry import import_submodules

__all__ = ["HEURISTICS", "FormulaDraft", "RewardHeuristic", "apply_heuristics", "get_heuristics"]

import_submodules(__name__)

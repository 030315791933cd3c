"""Feature extractors. Every module in this package is imported, and registers its own built-in extractors.

A module must therefore import a slow dependency, such as torch, only when its extractor is used.
"""

from ding_trex.features.base import EXTRACTORS, FeatureExtractor
from ding_trex.features.function import FunctionExtractor
from ding_trex.registry import import_submodules

__all__ = ["EXTRACTORS", "FeatureExtractor", "FunctionExtractor"]

import_submodules(__name__)

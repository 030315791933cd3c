"""The extractor that calls the user's function."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from ding_trex import trees
from ding_trex.callable_import import UserFunction
from ding_trex.features.base import FeatureExtractor


class FunctionExtractor(FeatureExtractor):
    """Applies a function of one batch of observations.

    Args:
        function: Maps the batch to a dict of arrays with one row per observation.
    """

    def __init__(self, function: UserFunction) -> None:
        self._function = function

    def extract(self, obs: trees.Tree, next_obs: trees.Tree) -> Mapping[str, ArrayLike]:
        """Call the function on `next_obs`."""
        return self._function(next_obs)

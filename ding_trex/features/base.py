"""The interface and the registry of feature extractors."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.registry import Registry


class FeatureExtractor(ABC):
    """Maps steps to named arrays, which join a vector's features and replace an image.

    Register a built-in extractor's class with `EXTRACTORS.register`. It can then be named in the `features` key.

    Attributes:
        name: The registry key. It has no colon.
        step_outputs: The keys of the outputs that depend on `obs` too. They describe a step and not a state, so no
            potential term or `diff` may read them, and the search uses them only linearly.
        cumulative_outputs: The keys of the outputs that accumulate events which `step_outputs` count. No terminal term
            reads them: it would rank episodes as the events do, but delay their reward.
        image_paths: The paths of further arrays that the outputs replace, such as small grids. The extractor
            must not modify them, since they may not be copies.
    """

    name: ClassVar[str]
    step_outputs: frozenset[str] = frozenset()
    cumulative_outputs: frozenset[str] = frozenset()
    image_paths: frozenset[str] = frozenset()

    @classmethod
    def fit(cls, demos: Demos) -> Self:
        """Create the extractor for a fit. The default calls the constructor without arguments.

        Args:
            demos: The episodes, without their ranking and returns. Masked pixels are 0.

        Returns:
            The extractor.
        """
        return cls()

    @classmethod
    def from_state(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Restore the extractor of a saved reward. The default passes the arrays to the constructor by name.

        Args:
            arrays: The result of `get_state`.

        Returns:
            The extractor.
        """
        return cls(**arrays)

    def get_state(self) -> dict[str, np.ndarray]:
        """Export what `fit` has estimated. By default, nothing.

        Returns:
            Arrays of numbers by name, which are saved with the reward.
        """
        return {}

    @abstractmethod
    def extract(self, obs: trees.Tree, next_obs: trees.Tree) -> Mapping[str, ArrayLike]:
        """Compute the features of `next_obs`. Each row must be independent of the other rows.

        Args:
            obs: The observations before the steps. It is `next_obs` itself for an episode's first observation, and if
                `step_outputs` is empty.
            next_obs: A batch in the shape of the demos: an array or a dict of arrays.

        Returns:
            The same keys on every call, each with an array of shape (rows,) or (rows, ...).
        """

    def select_features(self, names: Collection[str]) -> "FeatureExtractor":
        """Create an extractor that may skip the other features, which a formula does not read.

        Args:
            names: The names of the features that are needed.

        Returns:
            An extractor whose outputs include these features. By default, this one.
        """
        return self

    def describe_feature(self, name: str) -> str:
        """Define a feature for the reader of a formula.

        Args:
            name: The name of an extracted feature.

        Returns:
            A noun phrase. By default it is empty, and the feature is not illustrated.
        """
        return ""

    def locate_feature(self, name: str, pair: trees.Tree) -> tuple[np.ndarray, np.ndarray]:
        """Show a feature on two frames. It is called only for a feature that has a description.

        Args:
            name: The name of an extracted feature.
            pair: A batch of two observations: those of one step for a feature in `step_outputs`, and otherwise one
                with a low and one with a high value.

        Returns:
            The frames, (2, height, width, 3) and uint8, and the mask of the pixels to mark, (2, height, width).
        """
        raise NotImplementedError


EXTRACTORS = Registry[type[FeatureExtractor]]("built-in feature extractor")

"""The use of extracted features in a fit: the default for images, a cache, screening, and illustration."""

import hashlib
from collections.abc import Collection

import numpy as np

from ding_trex import trees
from ding_trex.demos import Demos
from ding_trex.features.frames import find_image_paths
from ding_trex.features.image import ImageExtractor
from ding_trex.features.pretrained import EncoderExtractor
from ding_trex.reward.feature_map import FeatureMap
from ding_trex.reward.formula import Formula
from ding_trex.reward.options import FitOptions
from ding_trex.reward.transitions import Transitions

_WINDOWS_PER_EPISODE = 8
_MAX_WINDOW_VARIANCE_RATIO = 4
_MAX_ILLUSTRATIONS = 12
_MAX_ILLUSTRATIONS_PER_TERM = 4
_MIN_ILLUSTRATED_IMPORTANCE = 0.02

_latest_extraction: dict[tuple, tuple[FeatureMap, Demos]] = {}


def select_extractor(demos: Demos, options: FitOptions) -> str | None:
    """Resolve the default of the `features` key.

    Args:
        demos: The episodes.
        options: The user's options.

    Returns:
        The user's value, or else a built-in's name if there are images that no network is asked to read.
    """
    if options.features or options.image_encoder:
        return options.features or EncoderExtractor.name
    reads_pixels = options.reward_form == "state" or options.network
    return ImageExtractor.name if not reads_pixels and find_image_paths(demos.observations) else None


def extract_features(demos: Demos, options: FitOptions, *, use_cache: bool) -> tuple[FeatureMap, Demos]:
    """Fit a feature map, and apply it to the demos.

    Args:
        demos: The episodes.
        options: The options of the fit.
        use_cache: Whether to reuse the latest result for the same images, as between two preference queries.

    Returns:
        The map, and the demos with its features as their observations.
    """
    key = None
    if use_cache and options.features == ImageExtractor.name:
        leaves = trees.get_leaves(demos.observations).items()
        digests = [(path, leaf.shape, hashlib.sha256(np.ascontiguousarray(leaf)).digest()) for path, leaf in leaves]
        key = (options.model_dump_json(), demos.lengths.tobytes(), *digests)
    if key in _latest_extraction:
        feature_map, features = _latest_extraction[key]
        return feature_map, demos.replace(observations=features.observations, feature_names=features.feature_names)
    _latest_extraction.clear()
    feature_map = FeatureMap.fit(demos, options)
    features = feature_map.transform_demos(demos)
    if key:
        _latest_extraction[key] = feature_map, features
    return feature_map, features


def find_unidentified_features(transitions: Transitions, step_features: Collection[int]) -> list[int]:
    """Find the step features that vary much more within an episode than between episodes.

    An example is a change at the start of every episode. A ranking constrains only sums over episodes, so a weight on
    such a feature would add noise to the rewards of single steps.

    Args:
        transitions: The demos' features.
        step_features: The candidates' indices.

    Returns:
        The indices for which the variance of the sum over a window, times the windows per episode, is more than 4
        times the variance of the sum over an episode. The two are equal for independent steps.
    """
    columns = sorted(step_features)
    if not columns or len(transitions.step_counts) < 2:
        return []
    sums = np.zeros((len(transitions.step_counts), _WINDOWS_PER_EPISODE, len(columns)))
    for steps in transitions.iterate_chunks():
        episodes = transitions.get_episode_indices(steps)
        windows = (steps - transitions.starts[episodes]) * _WINDOWS_PER_EPISODE // transitions.step_counts[episodes]
        np.add.at(sums, (episodes, windows), transitions.get_next_obs(steps)[:, columns].astype(float))
    window_variance = _WINDOWS_PER_EPISODE * sums.var(axis=(0, 1))
    is_unidentified = window_variance > _MAX_WINDOW_VARIANCE_RATIO * sums.sum(axis=1).var(axis=0)
    return np.array(columns)[is_unidentified].tolist()


def illustrate_formula(feature_map: FeatureMap, formula: Formula, demos: Demos, features: Demos) -> FeatureMap:
    """Illustrate the extracted features that matter most to a formula.

    Args:
        feature_map: The fitted map.
        formula: The fitted terms, in the order of their importance.
        demos: The episodes.
        features: The result of `feature_map.transform_demos`.

    Returns:
        The map with its illustrations.
    """
    if feature_map.extractor is None:
        return feature_map
    columns: list[int] = []
    for term in formula.terms:
        if term.weight and (term.origin == "given" or (term.importance or 0) >= _MIN_ILLUSTRATED_IMPORTANCE):
            features_of_term = Formula([term], feature_map.names).features
            offsets = {column: term.expression.find(feature_map.names[column]) for column in features_of_term}
            columns += sorted(offsets, key=offsets.__getitem__)[:_MAX_ILLUSTRATIONS_PER_TERM]
    return feature_map.add_illustrations(list(dict.fromkeys(columns)), demos, features, _MAX_ILLUSTRATIONS)

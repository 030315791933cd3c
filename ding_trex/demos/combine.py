"""Concatenation of the demos of several sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ding_trex.demos.episode_ids import deduplicate_ids
from ding_trex.demos.episodes import Demos, format_shapes, get_shapes
from ding_trex.demos.features import select_features
from ding_trex.demos.ranking import merge_rankings
from ding_trex.errors import TrexError, add_error_context


def combine_demos(parts: Sequence[Demos], source_names: Sequence[object]) -> Demos:
    """Concatenate demos. Returns are compared across parts; ranks and judgements only within their own part.

    Args:
        parts: The demos of each source. Named features are matched by name.
        source_names: The prefix of error messages for each part.

    Returns:
        All episodes, in order. Each keeps its id, with a suffix such as `~2` if an earlier episode has the same id.

    Raises:
        TrexError: The parts differ in feature names or observation shape.
    """
    feature_names = next((part.feature_names for part in parts if part.feature_names), None)
    parts = [
        _align_features(part, parts[0], feature_names, name) for part, name in zip(parts, source_names, strict=True)
    ]

    def concatenate_attribute(attribute: str) -> Any:
        values = [getattr(part, attribute) for part in parts]
        return None if any(value is None for value in values) else np.concatenate(values)

    ids = [episode_id for part in parts for episode_id in part.ids]
    has_unique_names = all(part.names for part in parts) and len(set(ids)) == len(ids)
    offsets = np.cumsum([0, *map(len, parts)]).tolist()
    rankings = [(part.ranking, offset) for part, offset in zip(parts, offsets, strict=False) if part.ranking]
    demos = Demos(
        Demos.from_episodes([part.observations for part in parts]).observations,
        concatenate_attribute("lengths"),
        merge_rankings(
            source.shift_indices(offset, len(ids)) for ranking, offset in rankings for source in ranking.sources
        ),
        terminated=np.concatenate([part.get_terminated() for part in parts]),
        termination_inferred=np.concatenate([part.get_inferred_termination_mask() for part in parts]),
        returns=concatenate_attribute("returns"),
        successes=concatenate_attribute("successes"),
        names=tuple(ids) if has_unique_names else None,
        stored_ids=deduplicate_ids(ids),
        final_observations=concatenate_attribute("lengths") > concatenate_attribute("steps"),
        feature_names=feature_names,
        is_stored=any(part.is_stored for part in parts),
        features_inferred=all(part.features_inferred for part in parts),
        excluded_columns={name: reason for part in parts for name, reason in part.excluded_columns.items()},
    )
    if len(demos) > len(parts):
        return demos
    # With one episode per source, only their combination shows a common time limit.
    is_possible = demos.replace(terminated=None).get_terminated() | ~demos.get_inferred_termination_mask()
    return demos.replace(terminated=demos.get_terminated() & is_possible)


def _align_features(part: Demos, reference: Demos, feature_names: Sequence[str] | None, source_name: object) -> Demos:
    """Give `part` the feature order and observation shape of `reference`."""
    with add_error_context(source_name):
        aligned = select_features(part, feature_names) if part.feature_names else part
        shapes, expected = get_shapes(part.observations), get_shapes(reference.observations)
        if {shapes.get(""), expected.get("")} == {(), (1,)}:
            return aligned.replace(observations=aligned.observations.reshape(-1, *expected[""]))
        if shapes != expected:
            extra_names = [name for name in part.feature_names or () if feature_names and name not in feature_names]
            raise TrexError(
                f"its observations have shape {format_shapes(shapes)}, but the first source's have "
                f"{format_shapes(expected)}{', without ' + ', '.join(extra_names) if extra_names else ''}. "
                "Combine demos of one environment."
            )
        return aligned

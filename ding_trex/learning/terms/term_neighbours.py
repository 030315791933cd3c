"""The neighbourhood of a term in local search, through which centres and radii are fitted and vectors are extended."""

from collections.abc import Iterator

import numpy as np

from ding_trex.learning.terms.products import get_factors, get_main_effects, is_factor, multiply_terms
from ding_trex.learning.terms.term_library import TermLibrary, has_boundary
from ding_trex.reward.basis import DISTANCE, RING, SQUARED_RING, Product
from ding_trex.reward.inputs import AffineInput, Inputs, make_centred_inputs, scale_inputs
from ding_trex.reward.term_types import STEP, TERMINAL
from ding_trex.reward.terms import Term


def is_refinable(term: Term, library: TermLibrary) -> bool:
    """Test whether a term has neighbours.

    Args:
        term: Any term.
        library: Gives the limit on the number of inputs.

    Returns:
        Whether its basis function is refinable, and it has few enough inputs.
    """
    return term.basis.is_refinable and len(term.inputs) <= library.config.max_refined_inputs


def generate_neighbours(term: Term, library: TermLibrary) -> Iterator[Term]:
    """Generate the terms that differ in one parameter, in the basis function or type, or by one adjacent input.

    Args:
        term: Any term.
        library: The candidate library.

    Returns:
        The identifiable neighbours.
    """
    if isinstance(term.basis, Product):
        return _generate_product_neighbours(term, library)
    if not is_refinable(term, library):
        return iter(())
    neighbours = [term._replace(inputs=inputs) for inputs in _perturb_inputs(term, library)]
    if term.basis.is_radial:
        unit_inputs = scale_inputs(term.inputs, 1 / term.inputs[0].scale)
        neighbours += library.generate_radial_terms(unit_inputs, library.config.ball_fractions)
        if term.type is STEP and (len(term.inputs) > 1 or term.inputs[0].is_relative):
            neighbours += library.generate_distance_functions(unit_inputs)
        if term.basis in (RING, SQUARED_RING):
            neighbours += [term._replace(basis=basis) for basis in (RING, SQUARED_RING)]
        neighbours += _generate_distances_to_other_vectors(term, library)
        for extension in _generate_adjacent_inputs(unit_inputs, library):
            neighbours += generate_extensions(term, extension, library)
    return filter(library.is_identifiable, dict.fromkeys(neighbours))


def generate_extensions(term: Term, extension: AffineInput, library: TermLibrary) -> Iterator[Term]:
    """Add a coordinate to a radial term, with either the unit or the standard deviation of its first input.

    Args:
        term: Any term.
        extension: The further coordinate.
        library: The candidate library.

    Returns:
        The radial terms of the same type on the extended inputs.
    """
    has_room = term.basis.is_radial and len(term.inputs) < library.config.max_refined_inputs
    if not (has_room and term.basis.is_refinable and term.features.isdisjoint(extension.feature_pair)):
        return
    unit_inputs = scale_inputs(term.inputs, 1 / term.inputs[0].scale)
    std, extension_std = library.statistics.std[[unit_inputs[0].feature, extension.feature]].tolist()
    for scale in (1.0, std / extension_std) if std and extension_std else (1.0,):
        extended = tuple(sorted((*unit_inputs, extension._replace(scale=scale))))
        inputs = scale_inputs(extended, 1 / extended[0].scale)
        terms = library.generate_radial_terms(inputs, library.config.ball_fractions[:2], term.type)
        yield from filter(library.is_identifiable, terms)


def _generate_product_neighbours(product: Term, library: TermLibrary) -> Iterator[Term]:
    """Yield each factor alone, and the products in which one factor is replaced by a neighbour of no larger size."""
    yield from get_main_effects(product)
    first, second = get_factors(product)
    for factor, other in ((first, second), (second, first)):
        for neighbour in filter(is_factor, generate_neighbours(factor, library)):
            if len(neighbour.inputs) <= len(factor.inputs):
                yield multiply_terms(neighbour, other, library.statistics)


def _perturb_inputs(term: Term, library: TermLibrary) -> Iterator[Inputs]:
    inputs, config = term.inputs, library.config
    for index, affine in enumerate(inputs):
        before, after = inputs[:index], inputs[index + 1 :]
        replacements = [affine._replace(centre=float(centre)) for centre in _list_centres(affine, library)]
        for target in _find_target_features(affine, library):
            if target not in term.features:
                replacements.append(AffineInput(affine.feature, target, 0.0, affine.scale))
        if len(inputs) > 1:
            replacements += [affine._replace(scale=affine.scale * factor) for factor in config.input_scale_factors]
            yield before + after
        yield from ((*before, replacement, *after) for replacement in replacements)
    if has_boundary(term.basis):
        yield from (scale_inputs(inputs, factor**power) for factor in config.width_factors for power in (-1, 1))


def _list_centres(affine: AffineInput, library: TermLibrary) -> list[float]:
    statistics, feature = library.statistics, affine.feature
    defaults = [0.0] if affine.is_relative else [statistics.origin[feature], library.goal[feature]]
    shifts = [sign * shift for shift in library.config.centre_shifts for sign in (-1, 1)]
    return [affine.centre + shift * statistics.std[feature] for shift in shifts] + defaults


def _find_target_features(affine: AffineInput, library: TermLibrary) -> list[int]:
    """Find up to two features whose values stay near a fitted centre, which may approximate one of them."""
    statistics = library.statistics
    if affine.is_relative or library.prior.has_default_centre(affine, STEP) or not statistics.varies[affine.feature]:
        return []
    distances = np.hypot(statistics.mean - affine.centre, statistics.std) / statistics.std[affine.feature]
    return [int(index) for index in np.argsort(distances)[:2] if distances[index] < 1 and statistics.is_allowed[index]]


def _generate_distances_to_other_vectors(term: Term, library: TermLibrary) -> Iterator[Term]:
    """With many features the library omits some difference vectors, so list those that involve this term's vector."""
    feature_count, config = library.statistics.count, library.config
    features = np.array([affine.feature for affine in term.inputs])
    dimension = len(features)
    is_contiguous_position = len(term.features) <= dimension and np.ptp(features) < dimension
    if feature_count <= config.max_features_for_listed_differences or not is_contiguous_position:
        return
    windows = np.arange(feature_count - dimension + 1)[:, None] + np.arange(dimension)
    is_similar = (library.dissimilarity[features, windows] < config.max_dissimilarity).all(axis=1)
    term_type = STEP if term.type is TERMINAL else term.type
    for others in windows[is_similar & ~np.isin(windows, features).any(axis=1)].tolist():
        yield Term(term_type, DISTANCE, tuple(map(AffineInput, features.tolist(), others)))


def _generate_adjacent_inputs(inputs: Inputs, library: TermLibrary) -> Iterator[AffineInput]:
    """Yield the inputs on the features just before and just after a vector."""
    statistics = library.statistics
    for affine, direction in ((inputs[0], -1), (inputs[-1], 1)):
        feature, other = affine.feature + direction, affine.other + direction
        if feature not in statistics.non_binary:
            continue
        if not affine.is_relative:
            yield from make_centred_inputs([feature], statistics.origin)
            yield from make_centred_inputs([feature], library.goal)
        elif 0 <= other < statistics.count and statistics.is_allowed[other]:
            yield AffineInput(feature, other)

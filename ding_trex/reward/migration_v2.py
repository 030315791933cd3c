"""Converts a reward of format version 2, whose terms are basis functions, to version 3, whose terms are expressions."""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ding_trex.reward.basis import BASIS_FUNCTIONS
from ding_trex.reward.basis.text import format_input, format_offset, format_sum
from ding_trex.reward.expressions import format_number, quote_name
from ding_trex.reward.formula import Formula, FormulaTerm
from ding_trex.reward.inputs import AffineInput
from ding_trex.reward.migration_v1 import GOAL_MODULE_NAME, Arrays
from ding_trex.reward.term_types import POTENTIAL, STEP, TERMINAL
from ding_trex.reward.terms import Term

_TERM_TYPES = {"step": STEP, "progress": POTENTIAL, "ending": TERMINAL}
_ZERO_MEAN_TOLERANCE = 1e-6  # relative to a term's largest weight: the rounding error of float32


def migrate_to_v3(manifest: dict[str, Any], arrays: Arrays, names: Sequence[str]) -> tuple[dict[str, Any], Arrays]:
    """Convert a version 2 reward.

    Args:
        manifest: The content of `reward.json`.
        arrays: The content of `weights.npz`.
        names: The name of each feature.

    Returns:
        The new manifest and arrays. The arguments are not modified.
    """
    if manifest["module"] == GOAL_MODULE_NAME:
        formula, manifest = _convert_goal_module(arrays, names), manifest | {"module": None}
    else:
        formula = _convert_terms(manifest, arrays["formula"].astype(float), names)
    formula_manifest, formula_arrays = formula.get_state()
    return manifest | formula_manifest | {"format_version": 3, "extractor": None}, arrays | formula_arrays


def _convert_terms(manifest: dict[str, Any], weights: np.ndarray, names: Sequence[str]) -> Formula:
    """Take each term's origin from `findings`, which held the printed rows. The other terms were learned."""
    terms, quoted_names = list(map(_restore_term, manifest["terms"])), list(map(quote_name, names))
    findings: list[Any] = [(_restore_term(fields), *values) for fields, _, *values in manifest["findings"]]
    learned = {_get_group_key(term): values for term, *values in findings if values[0] is not None}
    heuristic = [term for term, probability, _ in findings if probability is None]
    heuristic_keys = set(map(_get_group_key, heuristic)) - learned.keys()
    # The unlisted terms' total importance is known, unless a network has a part of it. It is divided evenly.
    unlisted_importance = 0.0 if manifest["module"] else max(1 - sum(values[1] for values in learned.values()), 0)

    means = weights.mean(axis=0)
    means[np.abs(means) <= _ZERO_MEAN_TOLERANCE * np.abs(weights).max(axis=0)] = 0
    unlisted_keys = {_get_group_key(terms[index]) for index in np.flatnonzero(means)} - learned.keys() - heuristic_keys
    unlisted_values: list[Any] = [None, unlisted_importance / max(len(unlisted_keys), 1)]
    groups: dict[Hashable, int] = {}
    converted, factors = [], []
    for term, mean in zip(terms, means.tolist(), strict=True):
        factor, expression = term.to_expression(quoted_names)
        result, key = FormulaTerm(term.type, expression, factor * mean, "learned"), _get_group_key(term)
        if findings and mean:
            is_heuristic = term in heuristic or key in heuristic_keys
            probability, importance = (None, None) if is_heuristic else learned.get(key, unlisted_values)
            if (key, is_heuristic) in groups:
                importance = None
            result = dataclasses.replace(
                result,
                origin="heuristic" if is_heuristic else "learned",
                inclusion_probability=None if probability is None or math.isnan(probability) else probability,
                importance=importance,
                group=groups.setdefault((key, is_heuristic), len(groups)),
            )
        converted.append(result)
        factors.append(factor)
    control_cost_importance = sum(importance for term, _, importance in findings if term.basis.is_control_cost)
    return Formula(converted, names, (weights - weights.mean(axis=0)) * factors, control_cost_importance)


def _restore_term(fields: Sequence[Any]) -> Term:
    type_name, basis_name, input_fields, *flags = fields
    inputs = tuple(AffineInput(*values) for values in input_fields)
    return Term(_TERM_TYPES[type_name], BASIS_FUNCTIONS.get(basis_name), inputs, *flags)


def _get_group_key(term: Term) -> Hashable:
    return term.type, term.basis, None if term.basis.merges_across_features else term.features


def _convert_goal_module(arrays: Arrays, names: Sequence[str]) -> Formula:
    """Convert version 1's `goal` form: for each member, a piecewise linear potential and two bonuses at its maximum."""
    mean, std = arrays["encoder.mean"].astype(float), arrays["encoder.std"].astype(float)
    module = {name.removeprefix("module."): arrays[name].astype(float) for name in arrays if name.startswith("module.")}
    features, quoted_names = np.flatnonzero(np.isfinite(std)).tolist(), list(map(quote_name, names))
    speeds = (AffineInput(index, scale=1 / std[index] / module["stride"], is_difference=True) for index in features)
    speed = f"norm({', '.join(['0', *(format_input(affine, quoted_names) for affine in speeds)])})"
    member_count, terms = len(module["spread"]), []
    for member in range(member_count):
        peak, log_slope, tilt = (module[name][member, 0] for name in ("peak", "log_slope", "tilt"))
        slope = np.exp(log_slope) / module["width"] / module["spread"][member]
        above, below = slope * np.exp(tilt), slope / np.exp(tilt)
        # A constant feature is encoded as 0, and so has a constant distance from the peak.
        summands = [format_number(np.maximum(-above * peak, below * peak)[np.isinf(std)].sum())]
        for index in features:
            offset = format_offset(AffineInput(index, centre=mean[index] + std[index] * peak[index]), quoted_names)
            slopes = (above[index] / std[index], -below[index] / std[index])
            summands.append(f"max({', '.join(f'{format_number(value)} * ({offset})' for value in slopes)})")
        distance = format_sum(summands)
        terms += [
            FormulaTerm(POTENTIAL, distance, -10 / member_count, "learned", group=0),
            FormulaTerm(STEP, f"exp(-{distance} / 2 - 4 * {speed})", 0.3 / member_count, "heuristic", group=1),
            FormulaTerm(TERMINAL, f"exp(-{distance} / 2 - 20 * {speed})", 600 / member_count, "heuristic", group=2),
        ]
    is_own_term = np.repeat(np.eye(member_count), 3, axis=1)
    return Formula(terms, names, (member_count * is_own_term - 1) * [term.weight for term in terms])

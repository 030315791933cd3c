"""Converts a reward of format version 1 to version 2."""

from typing import Any

import numpy as np

from ding_trex.reward.inputs import NO_FEATURE

GOAL_MODULE_NAME = "tent_goal"

Arrays = dict[str, np.ndarray]


def migrate_to_v2(manifest: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Convert a version 1 reward. In version 2, the forms `linear` and `quadratic` are formulas.

    Args:
        manifest: The content of `reward.json`.
        arrays: The content of `weights.npz`.

    Returns:
        The new manifest and arrays. The arguments are not modified.
    """
    form, member_count = manifest["report"]["form"], manifest["options"]["ensemble_size"]
    form_arrays = {name.removeprefix("form."): value for name, value in arrays.items() if name.startswith("form.")}
    arrays = {name: value for name, value in arrays.items() if not name.startswith("form.")}
    terms: list[Any] = []
    arrays["formula"], module = np.zeros((member_count, 0)), None
    if form == "goal":
        module = GOAL_MODULE_NAME
    elif form == "state":
        form_arrays["centre"] = np.zeros((member_count, 1), np.float32)
        form_arrays["spread"] = np.ones((member_count, 1), np.float32)
        form_arrays["weight"] = np.ones((), np.float32)
        module = "raw"
    else:
        terms, arrays["formula"] = _convert_polynomial(arrays, form_arrays.pop("strength"), form_arrays.pop("unit"))
    report = dict(manifest["report"])
    accuracies = ", ".join(f"{name} {accuracy:.2f}" for name, accuracy in report.pop("accuracies").items())
    report["notes"] = [f"the form was chosen because {report.pop('reason')} (accuracies: {accuracies})"]
    updates = {
        "format_version": 2,
        "terms": terms,
        "findings": [],
        "module": module,
        "scale": 1.0,
        "offset": 0.0,
        "report": report,
    }
    return manifest | updates, arrays | {f"module.{name}": value for name, value in form_arrays.items()}


def _convert_polynomial(arrays: Arrays, coefficients: np.ndarray, units: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The stored basis is a constant, each standardised feature z and, for `quadratic`, each 1 - z ** 2."""
    means, scales = arrays["encoder.mean"].tolist(), np.reciprocal(arrays["encoder.std"].astype(float)).tolist()
    standardised = [[[index, NO_FEATURE, mean, scales[index]]] for index, mean in enumerate(means)]
    terms = [["step", "constant", []], *(["step", "value", inputs] for inputs in standardised)]
    curvatures = (np.abs(coefficients) * units)[:, len(terms) :]
    weights = np.hstack([(coefficients * units)[:, : len(terms)], curvatures])
    weights[:, 0] += curvatures.sum(axis=1)
    return terms + [["step", "square", inputs] for inputs in standardised[: curvatures.shape[1]]], weights

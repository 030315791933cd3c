"""Converts between a reward and a TOML file of terms."""

import base64
import io
import math
import zipfile
from typing import Any

import numpy as np

from ding_trex.errors import TrexError
from ding_trex.features.frames import is_image_shape
from ding_trex.reward.feature_map import FeatureMap
from ding_trex.reward.formula import Formula, FormulaTerm
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.options import FitOptions, ImportPermission
from ding_trex.reward.report import FitReport
from ding_trex.reward.storage import RewardData
from ding_trex.reward.term_file import TermFile, format_toml_table
from ding_trex.reward.term_types import get_term_type

_MAX_OBSERVATION_VALUES = 1 << 22


def format_formula_file(formula: Formula, feature_map: FeatureMap) -> str:
    """Write a formula as TOML.

    Args:
        formula: The terms, with their final weights.
        feature_map: The features that they read.

    Returns:
        The text of a file from which `build_reward_data` restores the same rewards.
    """
    layout, options = feature_map.layout, feature_map.options
    has_flat_names = options.feature_names and layout.shapes == {"": (len(options.feature_names),)}
    _, extractor_arrays = feature_map.get_state()
    header = TermFile(
        features=options.feature_names,
        observation_shape=None if has_flat_names else layout.shapes.get("", layout.shapes),
        first_state=layout.first_state,
        states=layout.states,
        extractor=options.features,
        extracted_features=feature_map.extracted_names,
        byte_arrays=feature_map.byte_paths,
        mask=options.mask,
        extractor_state=_encode_arrays(extractor_arrays) if extractor_arrays else None,
        control_cost_importance=formula.control_cost_importance,
    )
    sections = [format_toml_table(header.model_dump(exclude_defaults=True))]
    for term in formula.terms:
        probability = term.inclusion_probability
        comment = term.origin + ("" if probability is None else f", inclusion probability {probability:.2f}")
        fields = {"type": term.type.name, "expression": term.expression, "weight": term.weight}
        sections.append(f"[[terms]]  # {comment}\n{format_toml_table(fields)}")
    return "\n".join(sections)


def build_reward_data(file: TermFile, allow_import: ImportPermission) -> RewardData:
    """Build a reward from a file alone, with no demos and no fit.

    Args:
        file: The content of the file.
        allow_import: Whether the function in its `extractor` key may be imported.

    Returns:
        The fields of a reward with one ensemble member, and no coverage.

    Raises:
        TrexError: The file does not describe the observations, a term has no weight, or an expression is invalid.
    """
    layout = _build_layout(file)
    options = FitOptions.parse({"feature_names": file.features, "features": file.extractor, "mask": file.mask})
    fields = {"extracted_names": file.extracted_features, "byte_paths": file.byte_arrays}
    feature_map = FeatureMap.from_state(layout, options, fields, _decode_arrays(file.extractor_state), allow_import)
    if len(set(feature_map.names)) < len(feature_map.names):
        raise TrexError("two features have the same name. Rename one.")
    terms = []
    for number, spec in enumerate(file.terms, 1):
        if spec.weight is None:
            raise TrexError(
                f"term {number} has no `weight`. Add one, or pass this file as `terms` to a fit, which estimates it."
            )
        terms.append(FormulaTerm(get_term_type(spec.type), spec.expression, spec.weight))
    formula = Formula(terms, feature_map.names, control_cost_importance=file.control_cost_importance)
    return RewardData(feature_map, FitReport.create_unfitted("given"), feature_map.create_encoder(), (formula,))


def _build_layout(file: TermFile) -> ObservationLayout:
    shape: Any = file.observation_shape
    if shape is None and not file.states and not file.features:
        raise TrexError('the observations are not described. Add a first line such as features = ["x", "y"].')
    if file.states:
        if file.features or isinstance(shape, dict) or math.prod(shape or ()) != 1:
            raise TrexError("`states` describes one integer. Remove `features` and `observation_shape`.")
        return ObservationLayout("discrete", {"": shape or ()}, file.first_state, file.states)
    shapes = {"": (len(file.features or ()),)} if shape is None else shape if isinstance(shape, dict) else {"": shape}
    size = sum(map(math.prod, shapes.values()))
    if not 0 < size <= _MAX_OBSERVATION_VALUES:
        raise TrexError(f"`observation_shape` has {size} values. Give it from 1 to {_MAX_OBSERVATION_VALUES}.")
    if file.features and len(file.features) != size:
        raise TrexError(f"`features` has {len(file.features)} names for {size} values. Give one for each.")
    is_image = "" in shapes and is_image_shape(shapes[""], "" in file.byte_arrays)
    return ObservationLayout("image" if is_image else "vector", dict(sorted(shapes.items())))


def _encode_arrays(arrays: dict[str, Any]) -> str:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def _decode_arrays(text: str | None) -> dict[str, np.ndarray]:
    try:
        return dict(np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False)) if text else {}
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise TrexError(f"`extractor_state` is corrupt ({error}). Export the reward again.") from None

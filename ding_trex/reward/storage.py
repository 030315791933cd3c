"""The saved form of a reward: a JSON manifest and an archive of plain arrays."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from ding_trex.demos import read_npz
from ding_trex.errors import TrexError
from ding_trex.files import PathLike, require_known_version, write_atomically
from ding_trex.reward.component import RewardComponent
from ding_trex.reward.coverage import Coverage
from ding_trex.reward.encoder import Encoder
from ding_trex.reward.feature_map import FeatureMap
from ding_trex.reward.formula import Formula
from ding_trex.reward.layout import ObservationLayout
from ding_trex.reward.migration_v1 import migrate_to_v2
from ding_trex.reward.migration_v2 import migrate_to_v3
from ding_trex.reward.options import FitOptions, ImportPermission, create_user_function
from ding_trex.reward.progress import ProgressComponent
from ding_trex.reward.report import FitReport

FORMAT_VERSION = 6  # version 4 added `progress` to version 3, version 5 its `goal_bound`, and 6 its `suits_pursuit`
MANIFEST_FILE = "reward.json"
_WEIGHTS_FILE = "weights.npz"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class RewardData:
    """The stored fields of a reward. `Reward` adds the behaviour.

    Attributes:
        feature_map: Converts observations to features, and holds the options of the fit.
        report: The fit's accuracy and diagnostics.
        encoder: Standardises features for `coverage` and for a network.
        components: The summands, with equal ensemble sizes: a `Formula`, which may be empty, then at most one
            network, and then at most one `ProgressComponent`.
        coverage: Measures the distance from the demos. A reward from a TOML file has none.
        scale: The factor on the sum of the components.
        offset: The constant that is added on every step.
        sample: For vector observations, a subsample of the demos' own values under the keys `starts`, `obs` and
            `next_obs`. It is used to detect a mismatched environment.
    """

    feature_map: FeatureMap
    report: FitReport
    encoder: Encoder
    components: tuple[RewardComponent, ...]
    coverage: Coverage | None = None
    scale: float = 1.0
    offset: float = 0.0
    sample: dict[str, np.ndarray] | None = None


def write_state(directory: PathLike, state: dict[str, Any]) -> None:
    """Write a reward's state atomically.

    Args:
        directory: A new or empty directory.
        state: The result of `export_state`.

    Raises:
        TrexError: The directory is not empty.
    """
    with write_atomically(directory) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / MANIFEST_FILE).write_text(json.dumps(state["manifest"], indent=1), encoding="utf-8")
        np.savez(temporary_path / _WEIGHTS_FILE, **state["weights"])


def read_state(directory: PathLike) -> dict[str, Any]:
    """Read a reward's state without running any code.

    Args:
        directory: A directory that `write_state` wrote.

    Returns:
        The state, for `import_state`.

    Raises:
        TrexError: A file is missing or corrupt, or the format version is unknown.
    """
    directory = Path(directory).expanduser()
    for name in (MANIFEST_FILE, _WEIGHTS_FILE):
        if not (directory / name).is_file():
            raise TrexError(f"there is no {name} here. Pass a saved reward's directory or a TOML file of terms.")
    try:
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
        version = manifest["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise TrexError(f"{MANIFEST_FILE} is corrupt ({error!r}). Fit and save the reward again.") from None
    require_known_version(version, FORMAT_VERSION)
    weights = {name: np.array(array) for name, array in read_npz(directory / _WEIGHTS_FILE).items()}
    return {"manifest": manifest, "weights": weights}


def export_state(reward: RewardData) -> dict[str, Any]:
    """Convert a reward to plain data.

    Args:
        reward: The reward.

    Returns:
        `manifest`, a dict of JSON values, and `weights`, the arrays by name.
    """
    extractor_fields, extractor_arrays = reward.feature_map.get_state()
    manifest = {
        "format_version": FORMAT_VERSION,
        "options": reward.feature_map.options.model_dump(mode="json"),
        "layout": dataclasses.asdict(reward.feature_map.layout),
        "extractor": extractor_fields if reward.feature_map.extractor else None,
        "report": dataclasses.asdict(reward.report),
        "module": None,
        "scale": reward.scale,
        "offset": reward.offset,
    }
    sections = {
        "encoder": {"mean": reward.encoder.mean, "std": reward.encoder.std},
        "coverage": vars(reward.coverage) if reward.coverage else {},
        "extractor": extractor_arrays,
        "sample": reward.sample or {},
    }
    arrays = {f"{section}.{name}": array for section in sections for name, array in sections[section].items()}
    for component in reward.components:
        component_manifest, component_arrays = component.get_state()
        manifest |= component_manifest
        arrays |= component_arrays
    return {"manifest": json.loads(json.dumps(manifest)), "weights": arrays}


def import_state(state: dict[str, Any], allow_import: ImportPermission) -> RewardData:
    """Restore a reward's fields.

    Args:
        state: The result of `export_state` or `read_state`, in any format version. Tensors may replace the arrays.
        allow_import: Whether the user's functions may be imported. That of `network` is imported now, and that of
            `features` on the first call.

    Returns:
        The fields, with any network on the CPU.

    Raises:
        TrexError: An entry is missing or invalid, or the network needs a function that may not be imported.
    """
    try:
        manifest, arrays = state["manifest"], {name: to_numpy(array) for name, array in state["weights"].items()}
        if manifest["format_version"] == 1:
            manifest, arrays = migrate_to_v2(manifest, arrays)
        return _restore_data(manifest, arrays, allow_import)
    except TrexError:
        raise
    except (LookupError, TypeError, AttributeError, RuntimeError, ValueError) as error:
        raise TrexError(f"this is not a complete ding-trex reward ({error!r}). Fit and save it again.") from None


def to_numpy(values: Any) -> np.ndarray:
    """Convert values to an array, without importing torch.

    Args:
        values: A tensor on any device, or anything that `numpy.asarray` accepts.

    Returns:
        An array, which may share memory with `values`.
    """
    return values.detach().cpu().numpy() if hasattr(values, "detach") else np.asarray(values)


def _restore_data(
    manifest: dict[str, Any], arrays: dict[str, np.ndarray], allow_import: ImportPermission
) -> RewardData:
    options = FitOptions.parse(manifest["options"])
    shapes = {path: tuple(shape) for path, shape in manifest["layout"]["shapes"].items()}
    layout = ObservationLayout(**{**manifest["layout"], "shapes": shapes})
    if manifest["format_version"] == 2:
        manifest, arrays = migrate_to_v3(manifest, arrays, FeatureMap(layout, options).names)
    extractor_arrays = _select_section(arrays, "extractor")
    feature_map = FeatureMap.from_state(layout, options, manifest["extractor"], extractor_arrays, allow_import)
    encoder = feature_map.create_encoder()
    encoder.mean, encoder.std = (arrays[f"encoder.{name}"].reshape(encoder.mean.shape) for name in ("mean", "std"))

    components: list[RewardComponent] = [Formula.from_state(manifest, arrays, feature_map.names)]
    if manifest["module"]:
        from ding_trex.reward.networks import NetworkComponent  # torch is slow to import

        if options.network:
            create_user_function(options.network, allow_import).load()
        components.append(NetworkComponent.from_state(manifest, arrays, encoder, options))
    if manifest.get("progress"):
        components.append(ProgressComponent.from_state(manifest, arrays))
    coverage_arrays = _select_section(arrays, "coverage")
    return RewardData(
        feature_map,
        FitReport(**manifest["report"]),
        encoder,
        tuple(components),
        Coverage(**coverage_arrays) if coverage_arrays else None,
        float(manifest["scale"]),
        float(manifest["offset"]),
        _select_section(arrays, "sample") or None,
    )


def _select_section(arrays: dict[str, np.ndarray], section: str) -> dict[str, np.ndarray]:
    return {name.partition(".")[2]: array for name, array in arrays.items() if name.startswith(f"{section}.")}

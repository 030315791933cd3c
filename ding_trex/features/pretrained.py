"""The features of a pretrained image encoder: principal components of its last feature map, pooled to a 3 x 3 grid."""

import functools
import hashlib
import math
import time
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from ding_trex import trees
from ding_trex.console import logger
from ding_trex.demos import Demos
from ding_trex.errors import TrexError, import_optional_module
from ding_trex.features.base import EXTRACTORS, FeatureExtractor
from ding_trex.features.frames import FrameFormat, convert_to_rgb, decode_text, encode_text, require_image_paths
from ding_trex.subsampling import subsample_indices

DEFAULT_MODEL = "facebook/dinov2-small"
_MODEL_FILE_PATTERNS = ["*.json", "model*.safetensors"]
_COMPONENT_COUNT = 32  # per image
_POOLED_SIDE = 3  # cells
_MAX_FRAME_SIDE = 448  # pixels
_MAX_INPUT_SIDE = 224  # pixels
_INPUT_UPSCALING = 1.5  # the largest factor by which a model that accepts any size has its frames enlarged
_INPUT_SIDE_MULTIPLE = 56  # pixels. Common patch sizes divide it, or leave a small remainder
_MAX_FITTED_FRAMES = 512
_BATCH_SIZE = 32  # frames
_MAX_CACHED_FRAMES = 32_768
_MIN_REPORTED_SECONDS = 10


class _FrameEncoder:
    """A frozen model. It caches embeddings, since `rank` and feedback rounds refit the same frames many times."""

    def __init__(self, name: str) -> None:
        transformers = import_optional_module("transformers", "encoder")
        import torch
        from huggingface_hub import snapshot_download

        try:
            # Given a name, Transformers would ask a remote service to convert a model that has only pickled weights.
            directory = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=_MODEL_FILE_PATTERNS)
            self._settings = transformers.ImageProcessingMixin.get_image_processor_dict(directory)[0]
            self._model = transformers.AutoModel.from_pretrained(
                directory, use_safetensors=True, trust_remote_code=False
            )
        except (OSError, ValueError, ImportError) as error:
            raise TrexError(
                f"cannot load the image encoder {name!r}: {str(error).splitlines()[0]} Set `image_encoder` to the "
                "name or the directory of a Transformers vision model with safetensors weights and no custom code."
            ) from None
        self._name = name
        self._model.to("cuda" if torch.cuda.is_available() else "cpu", torch.float32)
        self._cache: OrderedDict[bytes, np.ndarray] = OrderedDict()

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Map uint8 frames, (rows, height, width, channels), to embeddings, (rows, dimensions)."""
        keys = [hashlib.sha256(frame.tobytes() + repr(frame.shape).encode()).digest() for frame in frames]
        missing = list({key: row for row, key in enumerate(keys) if key not in self._cache}.values())
        for start in range(0, len(missing), _BATCH_SIZE):
            rows = missing[start : start + _BATCH_SIZE]
            self._cache.update(zip([keys[row] for row in rows], self._encode_batch(frames[rows]), strict=True))
        embeddings = np.array([self._cache[key] for key in keys])
        while len(self._cache) > _MAX_CACHED_FRAMES:
            self._cache.popitem(last=False)
        return embeddings

    def _encode_batch(self, frames: np.ndarray) -> np.ndarray:
        """Resize whole frames, since the model's usual centre crop would hide their edges."""
        import torch
        from torch.nn.functional import adaptive_avg_pool2d, interpolate

        model = self._model
        pixels = torch.as_tensor(convert_to_rgb(frames), device=model.device).permute(0, 3, 1, 2) / 255
        side = self._choose_input_side(max(frames.shape[1:3]))
        mean, std = (
            torch.tensor(self._settings.get(key, default), device=model.device).reshape(-1, 1, 1)
            for key, default in (("image_mean", 0.0), ("image_std", 1.0))
        )
        pixels = (interpolate(pixels, (side, side), mode="bilinear", antialias=True) - mean) / std
        try:
            with torch.no_grad():
                hidden = getattr(model, "vision_model", model)(pixel_values=pixels).last_hidden_state
        except (TypeError, ValueError, AttributeError) as error:
            raise TrexError(f"the model {self._name!r} does not encode images ({error}). Name another.") from None
        if hidden.ndim == 3:  # tokens, of which the last are a square of patches
            patch_count = math.isqrt(hidden.shape[1])
            hidden = hidden[:, -(patch_count**2) :].mT.unflatten(2, (patch_count, patch_count))
        return adaptive_avg_pool2d(hidden, _POOLED_SIDE).flatten(1).cpu().numpy()

    def _choose_input_side(self, frame_side: int) -> int:
        """A model that is configured for a crop is taken to accept any size. A smaller input is faster."""
        if not {"crop_size", "crop_pct"} & self._settings.keys() or hasattr(self._model, "vision_model"):
            size = self._settings.get("crop_size") or self._settings.get("size", _MAX_INPUT_SIDE)
            return max(size.values()) if isinstance(size, dict) else size
        multiple = math.ceil(_INPUT_UPSCALING * frame_side / _INPUT_SIDE_MULTIPLE)
        return min(multiple * _INPUT_SIDE_MULTIPLE, _MAX_INPUT_SIDE)


_load_encoder = functools.lru_cache(maxsize=1)(_FrameEncoder)


@EXTRACTORS.register
class EncoderExtractor(FeatureExtractor):
    """Projects a pretrained model's embedding of each image. The model is loaded on the first call, and is not saved.

    Args:
        arrays: `model`, the encoded name, and for each image its path, its format, and its `mean` and `components`.
    """

    name = "encoder"

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._arrays = dict(arrays)
        self._model_name = decode_text(arrays["model"])
        indices = range(sum(key.endswith(".path") for key in arrays))
        self._paths = [decode_text(arrays[f"{index}.path"]) for index in indices]
        self._formats = [
            FrameFormat(*(arrays[f"{index}.{field}"] for field in FrameFormat.__match_args__)) for index in indices
        ]
        self._keys = [f"{path}_embedding" if path else "embedding" for path in self._paths]
        self.image_paths = frozenset(self._paths)

    @classmethod
    def fit(cls, demos: Demos, model_name: str = DEFAULT_MODEL) -> Self:
        """Fit the principal components on a sample of frames, and log the time that all frames will take.

        Args:
            demos: The episodes.
            model_name: A model's name on the Hugging Face Hub, or its directory.

        Returns:
            The extractor.

        Raises:
            TrexError: The observations have no images, or the model cannot be loaded.
        """
        paths, directory = require_image_paths(demos.observations), Path(model_name).expanduser()
        model_name = str(directory.resolve()) if directory.is_dir() else model_name
        encoder, frame_count = _load_encoder(model_name), int(demos.lengths.sum())
        rows = subsample_indices(frame_count, _MAX_FITTED_FRAMES)
        arrays: dict[str, Any] = {"model": encode_text(model_name)}
        for index, path in enumerate(paths):
            frame_format = FrameFormat.fit(demos, path, _MAX_FRAME_SIDE)
            frames = frame_format(trees.get_leaves(demos.observations)[path][rows])
            start_time = time.monotonic()
            encoder(frames[:_BATCH_SIZE])
            if (seconds := (time.monotonic() - start_time) * frame_count / _BATCH_SIZE) > _MIN_REPORTED_SECONDS:
                logger.info(f"encoding {frame_count:,} frames with {model_name}: about {seconds / 60:.1f} minutes")
            embeddings = encoder(frames)
            mean = embeddings.mean(axis=0)
            components = np.linalg.svd(embeddings - mean, full_matrices=False)[2][:_COMPONENT_COUNT]
            fields = {"path": encode_text(path), "mean": mean, "components": components, **vars(frame_format)}
            arrays |= {f"{index}.{field}": array for field, array in fields.items()}
        return cls(arrays)

    @classmethod
    def from_state(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Pass the arrays to the constructor."""
        return cls(arrays)

    def get_state(self) -> dict[str, np.ndarray]:
        """Export the constructor's arrays."""
        return self._arrays

    def extract(self, obs: trees.Tree, next_obs: trees.Tree) -> Mapping[str, np.ndarray]:
        """Compute the principal components of each image of `next_obs`."""
        outputs = {}
        for index, key in enumerate(self._keys):
            embeddings = _load_encoder(self._model_name)(self._read_frames(index, next_obs))
            outputs[key] = (embeddings - self._arrays[f"{index}.mean"]) @ self._arrays[f"{index}.components"].T
        return outputs

    def describe_feature(self, name: str) -> str:
        """Name the component and the model."""
        return f"principal component {name.rpartition('[')[2].rstrip(']')} of {self._model_name}"

    def locate_feature(self, name: str, pair: trees.Tree) -> tuple[np.ndarray, np.ndarray]:
        """Mark no pixels, since a component depends on the whole frame."""
        frames = convert_to_rgb(self._read_frames(self._keys.index(name.rpartition("[")[0]), pair))
        return frames, np.zeros(frames.shape[:3], bool)

    def _read_frames(self, index: int, batch: trees.Tree) -> np.ndarray:
        return self._formats[index](trees.get_leaves(batch)[self._paths[index]])

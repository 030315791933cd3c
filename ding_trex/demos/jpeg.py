"""JPEG-encoded image observations, as Minari stores them."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from ding_trex.errors import TrexError

_JPEG_SIGNATURE = b"\xff\xd8\xff\xe0"


def is_jpeg_array(array: Any) -> bool:
    """Test whether each row of an array is an encoded image.

    Args:
        array: An array or HDF5 dataset. Encoded images are ragged rows, or a uint8 matrix if their sizes are equal.

    Returns:
        True if the first row begins with the JPEG signature.
    """
    has_byte_rows = (array.dtype == np.uint8 and array.ndim == 2) or (array.dtype.hasobject and array.ndim == 1)
    if not has_byte_rows or len(array) == 0:
        return False
    return isinstance(array[0], bytes | np.ndarray) and bytes(array[0][:4]) == _JPEG_SIGNATURE


def decode_jpegs(images: Iterable[Any]) -> np.ndarray:
    """Decode images of equal size.

    Args:
        images: The bytes of each JPEG.

    Returns:
        A uint8 array of shape (images, height, width, ...).

    Raises:
        TrexError: An entry is not a valid JPEG.
    """
    from PIL import Image

    try:
        return np.stack([np.asarray(Image.open(io.BytesIO(bytes(image)), formats=["JPEG"])) for image in images])
    except (OSError, TypeError, ValueError):
        raise TrexError("the observations are neither numbers nor valid images. Convert them to numbers.") from None

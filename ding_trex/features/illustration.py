"""Pictures that show a feature on two frames of the demos."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from PIL import Image, ImageDraw, ImageFont

from ding_trex.errors import TrexError
from ding_trex.files import write_atomically

IMAGE_HINT = "`ding-trex explain --image FILE.png` shows these features on frames."
_FRAME_SIDE = 224  # pixels. Smaller frames are enlarged by a whole factor, to at least this size
_FRAME_GAP = 6  # pixels
_OUTLINE_OFFSET = 2  # pixels between a marked region and its outline
_OUTLINE_WIDTH = 2  # pixels
_OUTLINE_COLOUR = (255, 0, 200)
_SHEET_COLUMNS = 2
_SHEET_MARGIN = 14  # pixels
_FONT_SIZE = 14  # pixels
_LINE_HEIGHT = 19  # pixels


class Illustration(NamedTuple):
    """One feature of a formula.

    Attributes:
        name: The feature's name.
        description: What it measures.
        is_step: Whether the two frames are those of one step. Otherwise they have a low and a high value.
        png: The frames side by side, with the feature's pixels outlined.
    """

    name: str
    description: str
    is_step: bool
    png: bytes

    @property
    def frame_caption(self) -> str:
        """What the left and the right frame show."""
        return "Before and after a step." if self.is_step else "A low and a high value."

    def to_json(self) -> dict[str, str]:
        """Return the `name`, the `caption`, and the `png` in Base64."""
        caption = f"{self.description}. {self.frame_caption}"
        return {"name": self.name, "caption": caption, "png": base64.b64encode(self.png).decode()}


def draw_frame_pair(frames: np.ndarray, masks: np.ndarray) -> bytes:
    """Draw two frames side by side, and outline regions.

    Args:
        frames: (2, height, width, 3), uint8.
        masks: (2, height, width): the regions.

    Returns:
        A PNG file.
    """
    factor = -(-_FRAME_SIDE // max(frames.shape[1:3]))
    frames, masks = (array.repeat(factor, axis=1).repeat(factor, axis=2) for array in (frames, masks))
    inner, outer = (
        scipy.ndimage.maximum_filter(masks, (1, 2 * radius + 1, 2 * radius + 1))
        for radius in (_OUTLINE_OFFSET, _OUTLINE_OFFSET + _OUTLINE_WIDTH)
    )
    frames[outer & ~inner] = _OUTLINE_COLOUR
    gap = np.full((frames.shape[1], _FRAME_GAP, 3), 200, np.uint8)
    return _encode_png(Image.fromarray(np.hstack([frames[0], gap, frames[1]])))


def draw_sheet(illustrations: Sequence[Illustration]) -> bytes:
    """Arrange illustrations on one page, each under its name and description.

    Args:
        illustrations: At least one.

    Returns:
        A PNG file.
    """
    font = ImageFont.load_default(_FONT_SIZE)
    pictures = [Image.open(io.BytesIO(entry.png), formats=["PNG"]) for entry in illustrations]
    captions = [(entry.name, entry.description, entry.frame_caption) for entry in illustrations]
    text_width = max(int(font.getlength(line)) for lines in captions for line in lines)
    text_height = _LINE_HEIGHT * len(captions[0])
    cell_width = max(text_width, *(picture.width for picture in pictures)) + _SHEET_MARGIN
    cell_height = max(picture.height for picture in pictures) + text_height + _SHEET_MARGIN
    column_count, row_count = min(len(pictures), _SHEET_COLUMNS), -(-len(pictures) // _SHEET_COLUMNS)
    size = (column_count * cell_width + _SHEET_MARGIN, row_count * cell_height + _SHEET_MARGIN)
    sheet = Image.new("RGB", size, "white")
    for index, (picture, lines) in enumerate(zip(pictures, captions, strict=True)):
        row, column = divmod(index, _SHEET_COLUMNS)
        left, top = _SHEET_MARGIN + column * cell_width, _SHEET_MARGIN + row * cell_height
        for number, line in enumerate(lines):
            ImageDraw.Draw(sheet).text((left, top + number * _LINE_HEIGHT), line, "#555" if number else "black", font)
        sheet.paste(picture, (left, top + text_height))
    return _encode_png(sheet)


def save_sheet(illustrations: Sequence[Illustration], path: Path) -> None:
    """Write the result of `draw_sheet` atomically.

    Args:
        illustrations: Those of a reward.
        path: A new file.

    Raises:
        TrexError: There are no illustrations, or `path` exists or does not end in .png.
    """
    if not illustrations:
        raise TrexError("this reward reads no built-in image feature, so there is nothing to show. Omit --image.")
    if path.suffix.lower() != ".png":
        raise TrexError(f"{path}: the picture's file name must end in .png.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(draw_sheet(illustrations))


def format_definitions(illustrations: Sequence[Illustration]) -> list[str]:
    """Define features in words.

    Args:
        illustrations: Those of a reward.

    Returns:
        One line per feature and a last line on how to see them, or no lines.
    """
    lines = [f"{entry.name}: {entry.description}" for entry in illustrations]
    return [*lines, IMAGE_HINT] if lines else []


def _encode_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()

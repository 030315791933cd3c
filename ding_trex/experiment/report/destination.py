"""The names of a report's files, and the check that writing them destroys no other file."""

import json
import re
from pathlib import Path

from ding_trex.errors import TrexError

RESULTS_FILE = "results.json"
PAGE_FILE = "report.html"

# These signatures match the files of every version. Keep `output.py` and `page.html` consistent with them.
_RESULTS_KEYS = {"format_version", "title", "versions", "verdict", "arms", "runs"}
_PAGE_TITLE_SUFFIX = b": T-REX report</title>"
_PAGE_FOOTER_PATTERN = re.compile(rb"<footer>[^<]*ding-trex \d")


def require_replaceable_report(directory: Path) -> None:
    """Check that `results.json` and `report.html` are each absent or were written by an earlier report.

    Args:
        directory: The report's directory, which need not exist.

    Raises:
        TrexError: Either path holds anything else.
    """
    for name, has_signature in ((RESULTS_FILE, _has_results_signature), (PAGE_FILE, _has_page_signature)):
        path = directory / name
        if path.exists(follow_symlinks=False) and not (path.is_file() and has_signature(path.read_bytes())):
            raise TrexError(
                f"{path}: ding-trex did not write this file, and the report would replace it. "
                "Move or rename it, or choose another directory."
            )


def _has_results_signature(content: bytes) -> bool:
    try:
        document = json.loads(content)
        return document.keys() >= _RESULTS_KEYS and "ding-trex" in document["versions"]
    except (ValueError, AttributeError, TypeError):
        return False


def _has_page_signature(content: bytes) -> bool:
    return _PAGE_TITLE_SUFFIX in content and _PAGE_FOOTER_PATTERN.search(content) is not None

"""The one tool that every framework is given."""

from pathlib import Path


def read_note(path: str) -> str:
    """Read a note."""
    return Path(path).read_text()

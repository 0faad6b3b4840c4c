"""The files that commands write. None is overwritten unasked."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from waferio.errors import WaferbenchError
from waferio.files import replacing, require_vacant

_PICTURES = (".png", ".svg", ".pdf")


@contextmanager
def picture_file(path: Path, force: bool) -> Iterator[tuple[BinaryIO, str]]:
    """The open file and its kind, so that a bad name is refused before the work."""
    if path.suffix.lower() not in _PICTURES:
        raise WaferbenchError(f"--out {path} is no picture. End it in {', '.join(_PICTURES)}.")
    require_vacant(path, force)
    with replacing(path) as draft, draft.open("wb") as file:
        yield file, path.suffix[1:].lower()

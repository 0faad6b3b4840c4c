"""The folder that holds one sweep or one comparison."""

import shutil
from pathlib import Path

from waferio import run_folder
from waferio.errors import WaferbenchError
from waferio.files import explaining
from waferio.studies import CSV_FILE, NETCDF_FILE, STUDY_FILE

POINTS_FOLDER, ORDER_FILE = "points", "order.json"

_STUDY_FILES = (STUDY_FILE, CSV_FILE, NETCDF_FILE, run_folder.REPORT_FILE)


def occupant(folder: Path) -> str | None:
    """The name of a file that a study would replace, or of a run that it would hide."""
    with explaining("write", folder):
        names = (*_STUDY_FILES, run_folder.RUN_FILE)
        return next((name for name in names if (folder / name).exists()), None)


def check_vacant(folder: Path) -> None:
    if name := occupant(folder):
        raise WaferbenchError(
            f"{folder} already holds {name}. Choose another --out, or overwrite it with --force."
        )


def clear(folder: Path) -> None:
    """Remove an earlier study or run. The folder's other files are the user's."""
    with explaining("write", folder):
        if (folder / run_folder.RUN_FILE).exists():
            run_folder.clear(folder, keep_progress=False)
        for name in _STUDY_FILES:
            (folder / name).unlink(missing_ok=True)
        for order in list(folder.glob(f"{POINTS_FOLDER}/*/{ORDER_FILE}")):
            shutil.rmtree(order.parent)

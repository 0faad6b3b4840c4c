"""Runs of one problem, for a comparison: on the fewest chips, and on a smaller stand-in."""

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from emu.report.stored import read_summary
from jobs.blank_runs import Gathers
from jobs.local import Workers
from jobs.orders import Order, Outcome
from jobs.targets import Target
from waferio.errors import WaferbenchError
from waferio.run_folder import RUN_FILE, RUN_FILE_VERSION
from waferio.toml_files import read_toml

_EXTENTS = ("nx", "ny", "shape", "size")
_LEAST_EXTENT = 64
_LEAST_STEPS = 100


class Trials:
    def __init__(
        self, target: Target, arguments: Sequence[str], folder: Path, workers: Workers
    ) -> None:
        self._target, self._folder, self._workers = target, folder, workers
        # An application would make a reference of its own in every run.
        is_own = target.script is None and "--no-reference" in target.flags
        self._arguments = [*arguments, *["--no-reference"] * is_own]

    def run(self, flags: Sequence[str], blank: Gathers | None = None) -> Path:
        """With `blank`, the flags' --estimate is hidden from the script."""
        has_values = "--estimate" not in flags and blank is None
        shown = [flag for flag in flags if blank is None or flag != "--estimate"]
        order = Order(
            target=self._target,
            arguments=[*self._arguments, *shown],
            directory=Path.cwd(),
            keeps_answer=self.is_script and has_values and not self._target.is_numpy,
            blank=blank,
        )
        folder = order.folder_in(self._folder)
        order.place(folder)
        self._workers.run(folder)
        return folder

    @property
    def is_script(self) -> bool:
        return self._target.script is not None

    @property
    def is_numpy(self) -> bool:
        return self._target.is_numpy

    def on_host(self, flags: Sequence[str], what: str) -> Path:
        folder = self.run([*flags, "--machine=host"])
        if (outcome := Outcome.read(folder)).status != "done":
            raise WaferbenchError(f"{what} on the host did not run. {outcome.message}")
        return folder

    def on_fewest_chips(
        self, flags: Sequence[str], most: int, blank: Gathers | None = None
    ) -> Path:
        """The first try is the run itself, and the search beyond one chip is by estimates."""
        first = self.run([*flags, "--chips=1"], blank)
        if Outcome.read(first).status != "does not fit" or most == 1:
            return first

        def fits(chips: int) -> bool:
            plain = [*(flag for flag in flags if flag != "--estimate"), f"--chips={chips}"]
            status = Outcome.read(self.run([*plain, "--estimate"], blank)).status
            if status in ("refused", "failed") and self.is_script and "--estimate" not in flags:
                status = Outcome.read(self.run(plain)).status  # The script needs its values.
            return status not in ("does not fit", "refused", "failed")

        return self.run([*flags, f"--chips={fewest(fits, most) or most}"], blank)

    def stand_in(self, given: str | None, most_flops: float) -> list[str]:
        """The flags, if any are needed, that make the problem small enough for values."""
        if given is not None:
            return shlex.split(given)
        if self._target.script is not None:  # It may need its values, and its sizes are its own.
            return []
        smaller: dict[str, Any] = {}
        while True:
            flags = [f"--{key}={value}" for key, value in smaller.items()]
            folder = self.on_host([*flags, "--estimate"], "The estimate")
            if read_summary(folder).flops <= most_flops:
                return flags
            if not (changes := _halved(read_toml(folder / RUN_FILE, RUN_FILE_VERSION))):
                return flags
            smaller |= changes


def fewest(fits: Callable[[int], bool], most: int) -> int | None:
    """From 2 up. It doubles and then bisects, so it may miss a lucky count among ones that fail."""
    failing, count = 1, 2
    while not fits(count):
        if count == most:
            return None
        failing, count = count, min(2 * count, most)
    while count - failing > 1:
        middle = (failing + count) // 2
        failing, count = (failing, middle) if fits(middle) else (middle, count)
    return count


def _halved(options: dict[str, Any]) -> dict[str, Any]:
    """Extents go first, for errors grow with the steps. Those of a user's file cannot change."""

    def half(digits: re.Match[str]) -> str:
        extent = int(digits[0])
        return str(extent // 2 if extent >= 2 * _LEAST_EXTENT else extent)

    extents = {
        key: str(options[key]) for key in _EXTENTS if key in options and "init" not in options
    }
    halves = {key: re.sub(r"\d+", half, text) for key, text in extents.items()}
    if halves != extents:
        return halves
    return {"steps": options["steps"] // 2} if options.get("steps", 0) >= 2 * _LEAST_STEPS else {}

"""What a job runs: an application or a user's script."""

import os
import re
import runpy
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from waferio.errors import WaferbenchError, unknown_name
from waferio.files import explaining
from waferio.trial_files import diverted_writes

_HELP_SECONDS = 120


def application_names() -> list[str]:
    folders = files("apps").iterdir()
    return sorted(each.name for each in folders if each.joinpath("__main__.py").is_file())


@dataclass(frozen=True)
class Target:
    name: str
    script: Path | None

    @classmethod
    def named(cls, text: str, folder: Path = Path()) -> "Target":
        """A script's path may be relative to `folder`."""
        if text.lower().endswith(".py"):
            path = (folder / Path(text).expanduser()).absolute()
            with explaining("read", path):
                path.stat()
            return cls(path.stem, path)
        name = text.lower().removeprefix("apps.")
        if name not in application_names():
            raise unknown_name("application", text, [*application_names(), "SCRIPT.py"])
        return cls(name, None)

    @property
    def arguments(self) -> list[str]:
        """Those of Python."""
        return [str(self.script)] if self.script else ["-m", f"apps.{self.name}"]

    def run(self) -> None:
        """In this process, with the flags in `sys.argv`."""
        sys.dont_write_bytecode = True  # Python knows an edited module by its size and time alone.
        try:
            if self.script is None:
                runpy.run_module(f"apps.{self.name}", run_name="__main__", alter_sys=True)
            else:
                sys.path.insert(0, str(self.script.parent))
                runpy.run_path(str(self.script), run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise

    @cached_property
    def takes_options(self) -> bool:
        """Any other script would run in full if it were asked for its --help."""
        if self.script is None:
            return True
        with explaining("read", self.script):
            return b"from_args" in self.script.read_bytes()

    @cached_property
    def flags(self) -> list[str]:
        if not self.takes_options:
            raise WaferbenchError(
                f"{self.script} takes no options. Make its device with emu.Device.from_args()."
            )
        try:
            done = subprocess.run(
                [sys.executable, "-m", "jobs.targets", str(self.script or self.name), "--help"],
                capture_output=True,
                text=True,
                timeout=_HELP_SECONDS,
                stdin=subprocess.DEVNULL,
                env=os.environ | {"COLUMNS": "200"},
            )
        except subprocess.TimeoutExpired:
            raise WaferbenchError(
                f"{self.name} gave no --help in {_HELP_SECONDS} s. Call from_args() first."
            ) from None
        if "--machine" not in done.stdout:
            cause = (done.stderr.strip().splitlines() or ["It lists no --machine"])[-1].rstrip(".")
            raise WaferbenchError(f"{self.name} fails with --help: {cause}. Mend that first.")
        return list(dict.fromkeys(re.findall(r"--\w[\w-]*", done.stdout)))

    def check(self, arguments: Iterable[str]) -> None:
        """So that a misspelt flag does not wait in a queue."""
        for flag in flags_in(arguments):
            if flag.replace("_", "-") not in self.flags:
                raise unknown_name(f"option of {self.name}", flag, self.flags)


def flags_in(arguments: Iterable[str]) -> list[str]:
    return [each.split("=")[0] for each in arguments if each.startswith("--")]


if __name__ == "__main__":  # For --help: a script may write files before it reads its flags.
    with diverted_writes():
        Target.named(sys.argv.pop(1)).run()

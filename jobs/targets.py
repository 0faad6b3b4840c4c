"""What a job runs: an application or a user's script."""

import os
import re
import runpy
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from waferio.errors import WaferbenchError, unknown_name
from waferio.files import explaining
from waferio.trial_files import diverted_writes

_HELP_SECONDS = 120
_OWN_DEVICE = re.compile(
    rb"from_args|^\s*(import|from) +(emu(?!\.numpy)|apps|precision|mpi4py)\b", re.M
)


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

    @cached_property
    def is_numpy(self) -> bool:
        """Whether it is a script that makes no device, which `python -m emu run` gives one."""
        return not _OWN_DEVICE.search(self._source) and b"numpy" in self._source

    @cached_property
    def _source(self) -> bytes:
        with explaining("read", self.script or Path()):
            return self.script.read_bytes() if self.script else b""

    def command(self, arguments: Sequence[str]) -> list[str]:
        """Python's arguments, for a run with these."""
        if self.is_numpy:
            return ["-m", "emu", "run", *self._for_numpy(arguments)]
        return [*([str(self.script)] if self.script else ["-m", f"apps.{self.name}"]), *arguments]

    def _for_numpy(self, arguments: Sequence[str]) -> list[str]:
        """The script, and its flags. Whatever is no common option is its own."""
        common, words, is_value = _common_flags(), [str(self.script)], False
        for word in arguments:
            flag, equals, _ = word.replace("_", "-").partition("=")
            words.append(word if is_value or flag in common else f"--argument={word}")
            is_value = not (is_value or equals) and common.get(flag, False)
        return words

    def run(self) -> None:
        """In this process, with the flags in `sys.argv`."""
        sys.dont_write_bytecode = True  # Python knows an edited module by its size and time alone.
        try:
            if self.is_numpy:
                from emu.numpy.script import command

                command.run(command.ScriptOptions.from_args(self._for_numpy(sys.argv[1:])))
            elif self.script is None:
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
        return self.script is None or self.is_numpy or b"from_args" in self._source

    @cached_property
    def flags(self) -> list[str]:
        if self.is_numpy:
            own = re.findall(rb"""["'](--\w[\w-]*)""", self._source)
            return [*_common_flags(), *(flag.decode().replace("_", "-") for flag in own)]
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


def _common_flags() -> dict[str, bool]:
    """The flags of `python -m emu run`, each with whether a value follows it."""
    from emu.numpy.script.command import ScriptOptions

    flags = {}
    for name, info in ScriptOptions.model_fields.items():
        spelt = (info.alias or name).replace("_", "-")
        flags[f"--{spelt}"] = info.annotation is not bool
        flags |= {f"--no-{spelt}": False} if info.annotation is bool else {}
    return flags


def flags_in(arguments: Iterable[str]) -> list[str]:
    return [each.split("=")[0] for each in arguments if each.startswith("--")]


if __name__ == "__main__":  # For --help: a script may write files before it reads its flags.
    with diverted_writes():
        Target.named(sys.argv.pop(1)).run()

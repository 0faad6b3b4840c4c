"""A script or an application, as something to profile or to try under many policies."""

import ast
import re
import runpy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

from precision.commands.array_programs import ArrayProgram
from precision.commands.device_programs import DeviceProgram, DeviceSubject
from precision.profiling.arrays.runs import Outcome, following_imports
from precision.profiling.arrays.session import Manner, is_users_file
from precision.profiling.subjects import (
    ErrorMeasure,
    Subject,
)
from waferio.errors import WaferbenchError, unknown_name
from waferio.scripts import script_source


@dataclass(frozen=True)
class Program:
    path: Path
    arguments: Sequence[str]
    packages: tuple[str, ...] = ()  # Installed ones, which are followed like the script.

    @classmethod
    def named(
        cls, name: str, arguments: Sequence[str], packages: tuple[str, ...] = ()
    ) -> "Program":
        """A file, or else an application, such as apps.swe."""
        is_module = re.fullmatch(r"apps\.\w+", name) and not Path(name).exists()
        if is_module and (spec := find_spec(name)) and spec.origin:
            return cls(Path(spec.origin).with_name("__main__.py"), arguments)
        return cls(Path(name), arguments, packages)

    @cached_property
    def uses_devices(self) -> bool:
        nodes = list(ast.walk(ast.parse(script_source(self.path))))
        names = [alias.name for x in nodes if isinstance(x, ast.Import) for alias in x.names]
        names += [x.module or "" for x in nodes if isinstance(x, ast.ImportFrom)]
        return any(each.partition(".")[0] in ("emu", "apps") for each in names)

    def profile(self, manner: Manner) -> Outcome:
        if self.uses_devices:
            return DeviceProgram(self.path, self.arguments).profile(manner)
        return ArrayProgram(self.path, self.arguments, self.packages).profile(manner)

    def subject(self, results: Sequence[str], error: str | None, follows_floats: bool) -> Subject:
        if self.uses_devices:
            is_key = error and ":" not in error
            program = DeviceProgram(self.path, self.arguments)
            measure = None if is_key else error_function(error)
            return DeviceSubject(program, measure, error if is_key else None)
        script = ArrayProgram(self.path, self.arguments, self.packages)
        return script.subject(results, error_function(error), follows_floats)


def error_function(spec: str | None) -> ErrorMeasure | None:
    if not spec:
        return None
    if ":" not in spec:
        raise WaferbenchError(f"--error {spec} names no function. Write it as FILE.py:FUNCTION.")
    file, _, name = spec.rpartition(":")
    script_source(Path(file))
    with following_imports(is_users_file):  # The script is to import its modules afresh.
        functions = {key: x for key, x in runpy.run_path(file).items() if callable(x)}
    if name not in functions:
        raise unknown_name(f"function of {file}", name, functions)
    measure: ErrorMeasure = functions[name]
    return measure

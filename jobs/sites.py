"""A site file: what a cluster needs to be told, whatever the run."""

import os
import re
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from waferio.toml_files import read_toml, validate

VERSION = 1

_DEFAULT_FILE = Path("site.toml")
_LEAST_WORKING_SECONDS = 90  # Slurm may send its warning a minute early.
_TIME = re.compile(r"(?:(\d{1,4})-)?(\d{1,7})(?::(\d\d?))?(?::(\d\d?))?")


def _word(text: str) -> str:
    if not re.fullmatch(r"[\w.,@+:/=-]+", text):
        raise ValueError("should be a name without spaces or quotes")
    return text


def _directive(text: str) -> str:
    if not (text.startswith("-") and text.isprintable()):
        raise ValueError("should be one of sbatch's options on one line, such as --exclusive")
    if re.match(r"(--time|--ntasks|--signal|--array)[= ]|-[tna]", text):
        raise ValueError("that is set by the keys time, tasks, warning_seconds and array_size")
    return text


Word = Annotated[str, AfterValidator(_word)]


class Site(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    version: int = VERSION
    account: Word | None = None
    partition: Word | None = None
    qos: Word | None = None
    time: str = "01:00:00"
    tasks: int = Field(8, ge=1)
    nodes: int | None = Field(None, ge=1)
    tasks_per_node: int | None = Field(None, ge=1)
    directives: list[Annotated[str, AfterValidator(_directive)]] = []
    modules: list[str] = []
    setup: list[str] = []  # Lines of shell, which are run as they are.
    python: str = sys.executable
    launcher: str | None = None  # By default, the job finds one that suits its MPI library.
    warning_seconds: int = Field(120, ge=1, le=65535)
    array_size: int = Field(1000, ge=1)

    @property
    def seconds(self) -> int:
        """Slurm reads M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
        parts = _TIME.fullmatch(self.time)
        assert parts is not None
        days, first, second, third = (int(each or 0) for each in parts.groups())
        if parts[1] is None and parts[4] is None:
            return 60 * first + second
        return 3600 * (24 * days + first) + 60 * second + third

    @property
    def leaves_time_to_work(self) -> bool:
        """Before the warning. Otherwise a job would requeue itself without having done anything."""
        return self.seconds >= self.warning_seconds + _LEAST_WORKING_SECONDS

    def python_on(self, tasks: int) -> list[str]:
        """The command that starts Python on a job's tasks. Python's arguments follow it."""
        if self.launcher is None:
            return [self.python, "-m", "jobs.launch"]
        words = shlex.split(self.launcher)
        return [*(word.replace("{tasks}", str(tasks)) for word in words), self.python]

    @field_validator("time", mode="before")
    @classmethod
    def _spell_time(cls, time: Any) -> str:
        if not _TIME.fullmatch(str(time)):  # TOML has a type of its own for 01:30:00.
            raise ValueError("should be minutes, H:MM:SS or DAYS-H:MM:SS")
        return str(time)

    @field_validator("directives", "modules", "setup", mode="before")
    @classmethod
    def _spell_list(cls, listed: Any) -> Any:
        return [listed] if isinstance(listed, str) else listed

    @field_validator("launcher")
    @classmethod
    def _check_launcher(cls, launcher: str) -> str:
        launcher = launcher.replace("\N{NO-BREAK SPACE}", " ")  # As pasted from a site's pages.
        if not shlex.split(launcher) or "$" in launcher:
            raise ValueError("should be a command without $, such as srun or mpirun -n {tasks}")
        return launcher

    @field_validator("modules")
    @classmethod
    def _part_modules(cls, modules: list[str]) -> list[str]:
        return " ".join(modules).replace(",", " ").split()

    @field_validator("python")
    @classmethod
    def _expand_python(cls, python: str) -> str:
        return os.path.expandvars(Path(python).expanduser())


def read_site(path: Path | None, **flags: Any) -> Site:
    """Those of the `flags` that are given win."""
    path = path or (_DEFAULT_FILE if _DEFAULT_FILE.exists() else None)
    given = {key: value for key, value in flags.items() if value is not None}
    content = read_toml(path, VERSION) if path else {}
    return validate(Site, content | given, lambda x: f"--{x}" if x in given else f"{path}: {x}")

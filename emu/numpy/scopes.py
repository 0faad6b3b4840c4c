"""Which of a script's work is its computation, and which is set-up or output."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from emu.numpy.tape.sites import Line, Site

_SOLVERS = str(Path(__file__).parent / "functions" / "solvers.py")


class Scope:
    """All is computation, from the first arithmetic on a whole array."""

    def begins_at(self, site: Site, is_array_arithmetic: bool) -> bool:
        return is_array_arithmetic

    def is_timed(self, site: Site) -> bool:
        """Whether work that comes after the beginning is computation, even if none reads it."""
        return True


@dataclass(frozen=True)
class FromCall(Scope):
    """All is computation, from the first call with this stack of lines."""

    first: tuple[Line, ...]

    def begins_at(self, site: Site, is_array_arithmetic: bool) -> bool:
        return site.lines == self.first


@dataclass(frozen=True)
class Loops(FromCall):
    """Loops and linear solvers are computation, and all that is called from the stack `callers`."""

    callers: tuple[Line, ...] | None

    def is_timed(self, site: Site) -> bool:
        is_called = (
            self.callers is not None and site.lines[:-1][: len(self.callers)] == self.callers
        )
        return is_called or bool(site.users_loops) or _is_in_solver(site)


@dataclass(frozen=True)
class Lines(Scope):
    """The computation is a range of a file's lines, with all that they call."""

    file: str
    numbers: range

    def begins_at(self, site: Site, is_array_arithmetic: bool) -> bool:
        return self.is_timed(site)

    def is_timed(self, site: Site) -> bool:
        return any(line.number in self.numbers and line.file == self.file for line in site.lines)


@cache
def _is_in_solver(site: Site) -> bool:
    return any(code.co_filename == _SOLVERS for code in site.codes)

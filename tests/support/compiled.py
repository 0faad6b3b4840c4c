"""Building and running instrumented programs in the test's own process."""

import subprocess
import tempfile
from pathlib import Path

from precision import Policy
from precision.profiling.compiled.runs import Executable
from precision.profiling.compiled.sources import built
from support import ROOT

EXAMPLES = ROOT / "examples" / "compiled"


class Built:
    def __init__(self, folder, sources, flags=()):
        self.folder, self.path = folder, built(sources, flags, folder)

    @classmethod
    def of_text(cls, folder, name, text, flags=()):
        (folder / name).write_text(text)
        return cls(folder, [folder / name], flags)

    def run(self, policy, *arguments, shadows=True, ranks=1, seed=0, fails=False):
        """What it prints, and its profile."""
        policy = Policy(policy) if isinstance(policy, str) else policy
        executable = Executable(self.path, list(map(str, arguments)), self.folder, ranks)
        with (
            tempfile.TemporaryFile("w+") as out,
            executable.run(policy, seed, shadows, 60, out, stdin=subprocess.DEVNULL) as run,
        ):
            assert bool(run.failure) == fails, run.failure
            out.seek(0)
            return out.read(), run.profile


def line_with(profile, text):
    (line,) = (line for line in profile.lines if text in line.text)
    return line


def printed_by(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout


def written(**files):
    """Each keyword is a file's name, with an underscore for its dot."""
    for name, text in files.items():
        Path(".".join(name.rsplit("_", 1))).write_text(text)

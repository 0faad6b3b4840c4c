"""clang and flang: finding a pair whose IR llvmlite can read, and running them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from enum import Enum
from functools import cache
from pathlib import Path

import llvmlite.binding as llvm

from waferio.errors import WaferbenchError

RUNTIME = Path(__file__).parent / "runtime"
HEADERS = Path(__file__).parent / "include"

_OLDEST, _TRIED = 19, 19  # Major versions of LLVM.
# A flag that the compiler lacks, unless it changes the program's types or its files.
_UNKNOWN = re.compile(
    r"unknown argument:? '(-(?!freal-|finteger-|frecord-marker=8|m32)(?:[fm]|static-lib)[^']*)'"
)
_SIZE_OF = b"ptrtoint (ptr getelementptr (%s, ptr null, i64 %d) to i64)"
_SIZE = re.compile(
    rb"mul \(i64 ptrtoint \(ptr getelementptr \(([^()]*), ptr null, i\d+ (\d+)\) to i64\), "
    rb"i64 (\d+)\)"
)


class Language(Enum):
    """Each has its name, the variable that names its compiler, and that compiler's usual names."""

    C = "C", "PRECISION_CLANG", ("clang",)
    CXX = "C++", "PRECISION_CLANGXX", ("clang++",)
    FORTRAN = "Fortran", "PRECISION_FLANG", ("flang", "flang-new")

    @classmethod
    def of(cls, file: str | Path) -> "Language | None":
        """None unless it is a source file."""
        suffix = Path(file).suffix
        if suffix in (".C", ".cc", ".cpp", ".cxx", ".c++"):
            return cls.CXX
        if suffix.lower() in (".f", ".for", ".f77", ".f90", ".f95", ".f03", ".f08"):
            return cls.FORTRAN
        return cls.C if suffix == ".c" else None


class BuildError(WaferbenchError):
    """A compiler has failed, and has said why."""


@cache
def compiler(language: Language) -> str:
    if sys.platform != "linux":
        raise WaferbenchError("Compiled code can be profiled on Linux only.")
    title, variable, names = language.value
    newest = llvm.llvm_version_info[0]
    versions = sorted(range(_OLDEST, newest + 1), key=lambda version: version != _TRIED)
    usual = [f"{name}-{version}" for version in versions for name in names] + list(names)
    paths = map(shutil.which, [os.environ[variable]] if os.environ.get(variable) else usual)
    found = {path: _version(path) for path in paths if path}
    for path, version in found.items():
        if _OLDEST <= version <= newest:
            return path
    present = "; ".join(f"{path} is version {version}" for path, version in found.items())
    packages = f"clang-{_TRIED}" + (f" flang-{_TRIED}" if language is Language.FORTRAN else "")
    raise WaferbenchError(
        f"{title} needs {names[0]} of a version from {_OLDEST} to {newest}, and "
        f"{present or 'none was found'}. Install it (apt install {packages}), or name it in "
        f"{variable}."
    )


def _version(path: str) -> int:
    printed = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"(?:clang|flang[-\w]*) version (\d+)", printed)
    return int(found[1]) if found else 0


def run(language: Language, arguments: Sequence[str | Path]) -> None:
    """The compiler's messages go to stderr. It is tried again without GCC's flags that it lacks."""
    command, name = [compiler(language), *arguments], Path(compiler(language)).name
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    if done.returncode and (unknown := [x for x in _UNKNOWN.findall(done.stderr) if x in command]):
        print(f"warning: left out, as {name} lacks them: {' '.join(unknown)}", file=sys.stderr)
        run(language, [word for word in arguments if word not in unknown])
        return
    sys.stderr.write(re.sub(r"(?m)^BISECT: .*\n", "", done.stderr))
    if done.returncode:
        raise BuildError(f"{name} failed. Its messages are above.")


def _unoptimised(language: Language) -> list[str]:
    """Flags for IR that has each operation as it was written, its line, and all aliasing facts."""
    flags = ["-O2", "-gline-tables-only", "-fPIC", "-fno-fast-math", "-ffp-contract=off"]
    if language is Language.FORTRAN:
        return [*flags, "-mllvm", "-opt-bisect-limit=0", "-emit-llvm"]
    return [*flags, "-fno-math-errno", "-Xclang", "-disable-llvm-passes", "-emit-llvm"]


def bitcode_of(language: Language, source: str, flags: Sequence[str], scratch: Path) -> bytes:
    """flang gives a size as a product of constants, which later LLVMs refuse; so that is mended."""
    bitcode, text = scratch / "source.bc", scratch / "source.ll"
    if language is Language.FORTRAN:
        run(language, [*flags, *_unoptimised(language), "-S", source, "-o", text])
        mended, count = text.read_bytes(), 1
        while count:
            mended, count = _SIZE.subn(lambda x: _SIZE_OF % (x[1], int(x[2]) * int(x[3])), mended)
        text.write_bytes(mended)
        source, flags = str(text), ["-w"]
    run(language, [*flags, *_unoptimised(language), "-c", source, "-o", bitcode])
    return bitcode.read_bytes()


def runtime_part(name: str, output: Path, *flags: str) -> Path:
    """Compile one of the runtime's files. Of two sets of flags, the later wins."""
    run(Language.C, ["-O2", "-fPIC", "-w", *flags, RUNTIME / name, "-o", output])
    return output


def target_machine(cpu: str | None = None) -> llvm.TargetMachine:
    """By default for this very processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    features = "" if cpu else llvm.get_host_cpu_features().flatten()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu or llvm.get_host_cpu_name(), features, opt=2, reloc="pic", codemodel="small"
    )


def mpi_program(name: str) -> str | None:
    """mpicc or mpirun: Python's own, if it has one, so that the two belong together."""
    return shutil.which(name, path=str(Path(sys.executable).parent)) or shutil.which(name)

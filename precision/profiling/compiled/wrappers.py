"""precision-cc, precision-c++ and precision-fc, which a build takes for its compilers."""

import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from ctypes.util import find_library
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from precision.profiling.compiled import toolchain
from precision.profiling.compiled.objects import instrumented
from precision.profiling.compiled.toolchain import HEADERS, BuildError, Language
from waferio.errors import WaferbenchError

_WITH_VALUE = (
    *("-o", "-I", "-L", "-D", "-U", "-l", "-J", "-x", "-u", "-z", "-MF", "-MT", "-MQ", "-include"),
    *("-isystem", "-iquote", "-idirafter", "-isysroot", "-module-dir", "-mllvm", "-target"),
    *("-Xlinker", "-Xclang", "-Xflang", "-Xpreprocessor", "--param"),
)
_NO_OBJECT = ("-E", "-M", "-MM", "-S", "-fsyntax-only", "-###")
_FOR_LINKING = re.compile(r"-(?:[lLuz]|Wl,|Xlinker|shared|static|rdynamic|pie|no-pie|fuse-ld)")
# These would reorder the arithmetic, optimise it before it is seen, or stop at another's warnings.
_DROPPED = re.compile(
    r"-(?:O|g(?!cc)|flto|ffast-math|funsafe-math|ffp-contract|march=native|pg$|Werror$)"
)
# gfortran's checks, warnings and layout, which flang lacks or needs no flag for.
_GFORTRANS = re.compile(
    r"-(?:W(?!l,)|pedantic|std=|pipe|mtune|f(?:free-line-length|check|bounds-check|backtrace"
    r"|unroll|fpe-|max-errors|allow-|no-range-check|tree-|recursive|no-second-underscore))"
)
_REGIONS = "precision_regions"


@dataclass
class Command:
    """A compiler's command line. Each of its `items` is an input, or a flag with its value."""

    items: list[list[str]] = field(default_factory=list)
    output: str | None = None

    @classmethod
    def of(cls, words: Sequence[str]) -> "Command":
        command, remaining = cls(), _expanded(words)
        for word in remaining:
            item = [word, next(remaining, "")] if word in _WITH_VALUE else [word]
            if word.startswith("-o"):
                command.output = "".join(item)[2:]
            elif not _DROPPED.match(word):
                command.items.append(item)
        return command

    @property
    def inputs(self) -> list[str]:
        return [item[0] for item in self.items if not item[0].startswith("-")]

    def has(self, *flags: str) -> bool:
        """A flag that takes a value may have it joined on."""
        joined = tuple(flag for flag in flags if flag in _WITH_VALUE)
        return any(item[0] in flags or item[0].startswith(joined) for item in self.items)

    def flags(self, language: Language, is_linking: bool = False) -> list[list[str]]:
        """With the inputs too, for linking."""
        items = [item for item in self.items if item != ["-c"]]
        if language is Language.FORTRAN:
            items = [item for item in items if not _GFORTRANS.match(item[0])]
        if is_linking:
            return [item for item in items if not item[0].startswith(("-M", "-x"))]
        return [x for x in items if x[0].startswith("-") and not _FOR_LINKING.match(x[0])]


def _expanded(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        is_listing = word.startswith("@") and Path(word[1:]).is_file()
        yield from shlex.split(Path(word[1:]).read_text()) if is_listing else [word]


def build(language: Language, words: Sequence[str]) -> None:
    """Do what the language's compiler would with these arguments, but for instrumented code."""
    command = Command.of(words)
    if not command.inputs or command.has(*_NO_OBJECT):
        kept = [x for x in words if language is not Language.FORTRAN or not _GFORTRANS.match(x)]
        toolchain.run(language, [*kept, *(_own_flags(language) if command.inputs else ())])
        return
    with tempfile.TemporaryDirectory(prefix="precision-") as folder:
        scratch, objects = Path(folder), dict[str, str]()
        for number, source in enumerate(command.inputs):
            named = command.output or Path(source).with_suffix(".o").name
            output = Path(named) if command.has("-c") else scratch / f"{number}.o"
            if own := Language.of(source):
                own = Language.CXX if (own, language) == (Language.C, Language.CXX) else own
                _compile(own, source, output, command, scratch)
                objects[source] = str(output)
            elif command.has("-c"):  # Such as assembly.
                toolchain.run(
                    language, ["-c", source, "-o", output, *_flat(command.flags(language))]
                )
        if not command.has("-c"):
            _link(language, command, objects, scratch)


def _compile(
    language: Language, source: str, output: Path, command: Command, scratch: Path
) -> None:
    flags = _flat(command.flags(language))
    if command.has("-MD", "-MMD"):  # Or the compiler would name them for its own output.
        flags += [] if command.has("-MF") else ["-MF", str(output.with_suffix(".d"))]
        flags += [] if command.has("-MT", "-MQ") else ["-MT", str(output)]
    if language is Language.FORTRAN and _REGIONS.encode() in _lower_case(Path(source)):
        module = ["-fsyntax-only", "-module-dir", str(scratch), str(HEADERS / f"{_REGIONS}.f90")]
        toolchain.run(language, module)
        flags += ["-I", str(scratch)]
    bitcode = toolchain.bitcode_of(language, source, [*flags, *_own_flags(language)], scratch)
    named = [flag.partition("=")[2] for flag in flags if flag.startswith(("-march=", "-mcpu="))]
    cpu = named[-1] if named and not named[-1].startswith(("arm", "native")) else None
    try:
        code = instrumented(bitcode, scratch, cpu)
    except RuntimeError as error:  # LLVM's.
        cause = " ".join(str(error).splitlines()[:2])
        raise WaferbenchError(
            f"{source} cannot be instrumented: {cause}. Build this file with a plain compiler; "
            "its calls are then listed as escapes."
        ) from error
    output.write_bytes(code)


def _lower_case(source: Path) -> bytes:
    return source.read_bytes().lower() if source.is_file() else b""


def _own_flags(language: Language) -> list[str]:
    return [] if language is Language.FORTRAN else ["-D__PRECISION__", "-idirafter", str(HEADERS)]


def _link(language: Language, command: Command, objects: dict[str, str], scratch: Path) -> None:
    runtime = toolchain.runtime_part("runtime.c", scratch / "runtime.o", "-c")
    words = [objects.get(word, word) for word in _flat(command.flags(language, is_linking=True))]
    if "-lgfortran" in words:  # The Fortran is now flang's, and needs its library.
        words += ["-lstdc++"] if language is Language.CXX else []
        language = Language.FORTRAN
        words = [x for x in words if x != "-lgfortran" and not _GFORTRANS.match(x)]
        words += [f"-l:{name}"] if (name := find_library("gfortran")) else []
    output = ["-o", command.output] if command.output else []
    toolchain.run(language, [*words, runtime, "-lm", "-ldl", "-lpthread", *output])


def _flat(items: list[list[str]]) -> list[str]:
    return [word for item in items for word in item]


def mpi_flags() -> list[str]:
    """What mpicc gives its compiler."""
    if not (mpicc := toolchain.mpi_program("mpicc")):
        raise WaferbenchError("The program uses MPI, and there is no mpicc. Load your site's MPI.")
    return shlex.split(subprocess.run([mpicc, "-show"], capture_output=True, text=True).stdout)[1:]


def _main(language: Language) -> None:
    if sys.argv[1:] == ["--headers"]:
        print(HEADERS)
        return
    try:
        build(language, sys.argv[1:])
    except BuildError:
        sys.exit(1)
    except (WaferbenchError, OSError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: error: {error}")


main_c, main_cxx, main_fortran = (partial(_main, language) for language in Language)

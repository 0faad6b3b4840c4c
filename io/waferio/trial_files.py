"""Keeping a script's trial runs away from the files of its real run.

The functions that take a path are wrapped, once for the process, and pass through outside a trial.
An audit hook stops what would get past them. Compiled code that opens files itself is seen only if
`_WRAPPERS` lists it.
"""

import atexit  # noqa: F401  It is built in, so it would not be wrapped on import.
import functools
import os
import re
import shutil
import site
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from waferio.errors import WaferbenchError
from waferio.hdf5_links import linked_files
from waferio.overlay import BOOKS, Access, Aspect, Overlay

LIBRARIES = tuple(
    Path(folder)
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)

OWN_PACKAGES = ("apps", "emu", "jobs", "precision", "waferio")

_Function = Callable[..., Any]
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CHANGES = ("os.remove", "os.rename", "os.rmdir", "os.truncate")  # Audit events.
_COMMANDS = {"subprocess.Popen": 1, "os.system": 0, "os.exec": 1, "os.posix_spawn": 1}

_QUERIES = re.compile(r"(git (rev-parse|describe)|date|hostname|lscpu|nproc|uname)( [\w +%=:-]*)?")

_overlay: Overlay | None = None
_exit_handlers = ExitStack()  # The script's, which run when its trial ends.


class _Thread(threading.local):
    is_diverting = False  # Whether the overlay's own code is running.


_thread = _Thread()


@contextmanager
def diverted_writes(into: Path | None = None, exempt: Iterable[Path] = ()) -> Iterator[Overlay]:
    """Run code whose writes, renames and removals leave the user's files as they are.

    The code reads its inputs as usual, and reads back what it wrote. Its files are kept `into` a
    folder, or else removed at the end. Folders that are `exempt` are written in place. Under MPI
    all ranks must enter together, and they see each other's files.
    """
    global _overlay
    if _overlay is not None:  # A trial within a trial.
        yield _overlay
        return
    _wrap_libraries()
    with _scratch_folder(into) as folder:
        overlay = _overlay = Overlay(folder, [*exempt, *_caches()])
        try:
            with _exit_handlers:
                yield overlay
        finally:
            _overlay = None
            os.chdir(overlay.home)


@contextmanager
def private_writes(exempt: Iterable[Path] = ()) -> Iterator[None]:
    """As `diverted_writes`, but neither other ranks nor a trial round this one see the files."""
    global _overlay
    outer, _overlay = _overlay, None
    try:
        with tempfile.TemporaryDirectory() as folder, diverted_writes(Path(folder), exempt):
            yield
    finally:
        _overlay = outer


@contextmanager
def _scratch_folder(given: Path | None) -> Iterator[Path]:
    """One folder for all ranks. The last to leave removes it, so that none waits for another."""
    if given is not None:
        yield given
        return
    mpi = sys.modules.get("mpi4py.MPI")
    ranks = mpi.COMM_WORLD if mpi and mpi.Is_initialized() and mpi.COMM_WORLD.size > 1 else None
    rank, size, name = ranks.rank if ranks else 0, ranks.size if ranks else 1, ""
    if rank == 0:
        shared = Path.cwd() if ranks and os.access(".", os.W_OK) else None  # /tmp is one node's.
        name = tempfile.mkdtemp(prefix=".waferbench-trial-", dir=shared)
        for user in range(size):
            Path(name, BOOKS, "ranks", str(user)).mkdir(parents=True)
    folder = Path(ranks.bcast(name) if ranks else name)
    try:
        yield folder
    finally:
        with suppress(OSError):
            (folder / BOOKS / "ranks" / str(rank)).rmdir()
            (folder / BOOKS / "ranks").rmdir()
            shutil.rmtree(folder)


def _caches() -> list[Path]:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    named = (os.environ.get(name) for name in ("NUMBA_CACHE_DIR", "MPLCONFIGDIR"))
    folders = [home / "numba", home / "matplotlib", *(Path(name) for name in named if name)]
    return [folder for folder in folders if not Path.cwd().is_relative_to(folder.resolve())]


def _in_trials(original: _Function, divert: _Function) -> _Function:
    """`original`, or during a trial `divert(overlay, *its arguments)`."""

    @functools.wraps(original)
    def wrapper(*args: Any, **keywords: Any) -> Any:
        if _overlay is None or _thread.is_diverting:
            return original(*args, **keywords)
        return _undiverted(divert, _overlay, *args, **keywords)

    return wrapper


def _undiverted(function: _Function, /, *args: Any, **keywords: Any) -> Any:
    _thread.is_diverting = True
    try:
        return function(*args, **keywords)
    finally:
        _thread.is_diverting = False


def _path(given: Any, dir_fd: int | None = None) -> Path:
    if isinstance(given, int):
        return Path(f"/proc/self/fd/{given}").readlink()
    return (Path() if dir_fd is None else _path(dir_fd)) / os.fsdecode(given)


def _note_input(overlay: Overlay, path: Path, aspect: Aspect) -> None:
    place = overlay.locate(path)
    if not (overlay.holds(place) or overlay.is_exempt(place)):
        name = place if overlay.holds(path.absolute()) else path.absolute()
        overlay.inputs.setdefault((name, aspect), time.time_ns())


def _access(mode: int | str) -> Access:
    """What a mode of `os.open`, `open`, HDF5 or netCDF does to a file that exists."""
    if isinstance(mode, int):
        return "replace" if mode & os.O_TRUNC else "update" if mode & _WRITING else "read"
    if "w" in mode and mode != "w-":
        return "replace"
    return "update" if set(mode) & set("awx+") else "read"


def _opener(
    path_name: str, mode_name: str = "", mode: str = "r", at: int = 0, aspect: Aspect = "content"
) -> Callable[[_Function], _Function]:
    """The wrapper for a function whose argument `at` is a path, followed by any mode."""

    def wrap(original: _Function) -> _Function:
        def divert(overlay: Overlay, *args: Any, **keywords: Any) -> Any:
            given = args[at] if len(args) > at else keywords.get(path_name)
            if isinstance(given, str | bytes | os.PathLike) and os.fspath(given):
                has_mode = mode_name and len(args) > at + 1
                access = _access(args[at + 1] if has_mode else keywords.get(mode_name, mode))
                path = _path(given, keywords.get("dir_fd"))
                if access != "replace":
                    _note_input(overlay, path, aspect)
                follow = keywords.get("follow_symlinks", original.__name__ != "lstat")
                place = overlay.locate(path, access, follow)
                is_moved = overlay.holds(place) or overlay.holds(path.absolute())
                if is_moved and len(args) > at:
                    args = (*args[:at], str(place), *args[at + 1 :])
                elif is_moved:
                    keywords[path_name] = str(place)
            _thread.is_diverting = not keywords.get("opener")  # That makes calls of its own.
            return original(*args, **keywords)

        return _in_trials(original, divert)

    return wrap


def _by(divert: _Function) -> Callable[[_Function], _Function]:
    return lambda original: _in_trials(original, divert)


class _Entry:
    """An `os.DirEntry` whose path lies in the folder that the script named."""

    def __init__(self, entry: os.DirEntry[str], folder: Any) -> None:
        folder = "" if isinstance(folder, int) else os.fspath(folder)
        self._entry = entry
        self.name = os.fsencode(entry.name) if isinstance(folder, bytes) else entry.name
        self.path = os.path.join(folder, self.name)  # noqa: PTH118

    def __fspath__(self) -> Any:
        return self.path

    def __getattr__(self, name: str) -> Any:
        return getattr(self._entry, name)


class _Listing:
    """What `os.scandir` returns."""

    def __init__(self, overlay: Overlay, path: Any = ".") -> None:
        path = "." if path is None else path
        _note_input(overlay, _path(path), "names")
        self._entries = iter([_Entry(entry, path) for entry in overlay.entries(_path(path))])

    def __iter__(self) -> "_Listing":
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def close(self, *_: object) -> None:
        self._entries = iter(())

    __enter__, __exit__ = __iter__, close


def _list_names(overlay: Overlay, path: Any = ".") -> list[Any]:
    folder = _path("." if path is None else path)
    if not sys._getframe(3).f_globals.get("__name__", "").startswith("importlib.metadata"):
        _note_input(overlay, folder, "names")
    names = [entry.name for entry in overlay.entries(folder)]
    return list(map(os.fsencode, names)) if isinstance(path, bytes) else names


def _rename(
    overlay: Overlay, src: Any, dst: Any, src_dir_fd: Any = None, dst_dir_fd: Any = None
) -> None:
    _note_input(overlay, _path(src, src_dir_fd), "content")
    overlay.rename(_path(src, src_dir_fd), _path(dst, dst_dir_fd))


def _refuse(what: str) -> None:
    raise WaferbenchError(
        f"The script {what}, which a trial run cannot keep away from your files. Leave that out of "
        "the script, or put it behind an option."
    )


def _at_exit(original: _Function) -> _Function:
    def register(function: _Function, /, *args: Any, **keywords: Any) -> Any:
        frame = sys._getframe(1)
        is_ours = frame.f_globals.get("__name__", "").partition(".")[0] in OWN_PACKAGES
        if _overlay is None or is_ours or _is_in_library(Path(frame.f_code.co_filename)):
            return original(function, *args, **keywords)
        return _exit_handlers.callback(function, *args, **keywords)

    return register


def _is_in_library(path: Path) -> bool:
    return any(map(path.is_relative_to, LIBRARIES))


def _compiled_class(constructor: str, path_name: str) -> _Function:
    """The wrapper for a class whose constructor cannot be replaced, and takes a path and a mode."""

    def wrap(original: Any) -> type:
        opening = _opener(path_name, "mode", at=1)(getattr(original, constructor))
        return type(original.__name__, (original,), {constructor: opening, "__slots__": ()})

    return wrap


def _mpi_file(original: Any) -> Any:
    def open_file(
        comm: Any, filename: Any, amode: int | None = None, *rest: Any, **info: Any
    ) -> Any:
        reading = sys.modules["mpi4py.MPI"].MODE_RDONLY
        amode = reading if amode is None else amode
        place = _opener("", mode="r" if amode & reading else "a")(os.fspath)(filename)
        comm.Barrier()  # Until every rank has done any copying.
        return original.Open(comm, place, amode, *rest, **info)

    def delete(filename: Any, *_: Any) -> None:
        Path(filename).unlink()

    methods = {"Open": staticmethod(open_file), "Delete": staticmethod(delete)}
    return type("File", (original,), methods)


def _hdf5_file(original: _Function) -> _Function:
    """HDF5 opens the files that one links to by itself, and as writable as that one."""
    opening = _opener("name", "mode", at=1)(original)

    def check(overlay: Overlay, name: Any) -> None:
        for target in linked_files(overlay.locate(_path(name))):
            if target.exists():
                _check_link(overlay, target)

    @functools.wraps(original)
    def construct(file: Any, name: Any, mode: str = "r", *args: Any, **keywords: Any) -> None:
        is_update = mode in ("a", "r+") and isinstance(name, str | bytes | os.PathLike)
        if _overlay is not None and is_update and not _thread.is_diverting:
            _undiverted(check, _overlay, name)
        opening(file, name, mode, *args, **keywords)

    return construct


def _check_link(overlay: Overlay, target: Path) -> None:
    if not (overlay.holds(target.resolve()) or overlay.is_exempt(target.resolve())):
        _refuse(f"opens an HDF5 file for writing that draws on {target}")


def _hdf5_link(argument: str) -> _Function:
    """The wrapper for a class whose first argument names the file that another will draw on."""

    def wrap(original: _Function) -> _Function:
        def divert(overlay: Overlay, link: Any, *args: Any, **keywords: Any) -> None:
            target = args[0] if args else keywords[argument]
            name = target.file.filename if hasattr(target, "file") else target  # Of a dataset.
            is_made_by_script = not _is_in_library(Path(sys._getframe(3).f_code.co_filename))
            if is_made_by_script and name != ".":
                _check_link(overlay, _path(name))
            original(link, *args, **keywords)

        return _in_trials(original, divert)

    return wrap


def _external_storage(original: _Function) -> _Function:
    """The wrapper for h5py's check of a dataset's (file, offset, size)."""

    def divert(overlay: Overlay, entry: Any) -> Any:
        name, *extent = original(entry)
        return os.fsencode(overlay.locate(_path(name), "update")), *extent

    return _in_trials(original, divert)


def _sqlite_connect(original: _Function) -> _Function:
    on_file = _opener("database", mode="a")(original)

    def connect(database: Any, *args: Any, **keywords: Any) -> Any:
        if _overlay is not None and keywords.get("uri") and "mode=ro" not in database:
            _refuse(f"opens {database} for writing")
        is_file = database != ":memory:" and not keywords.get("uri")
        return (on_file if is_file else original)(database, *args, **keywords)

    return connect


_REMOVE = _by(lambda overlay, path, dir_fd=None: overlay.remove_file(_path(path, dir_fd)))
_LINK = _by(lambda *_, **__: _refuse("makes a link"))
_WRAPPERS: dict[str, dict[str, _Function]] = {
    "atexit": {"register": _at_exit},
    "builtins": {"open": _opener("file", "mode")},
    "os": {
        "open": _opener("path", "flags"),
        **dict.fromkeys(("stat", "lstat", "access", "chdir"), _opener("path", aspect="size")),
        **dict.fromkeys(("listxattr", "getxattr"), _opener("path", aspect="size")),
        **dict.fromkeys(("chmod", "utime", "truncate", "setxattr"), _opener("path", mode="a")),
        "listdir": _by(_list_names),
        "scandir": _by(_Listing),
        "mkdir": _by(lambda x, path, mode=0, dir_fd=None: x.make_folder(_path(path, dir_fd))),
        "rmdir": _by(lambda x, path, dir_fd=None: x.remove_folder(_path(path, dir_fd))),
        **{"remove": _REMOVE, "unlink": _REMOVE, "rename": _by(_rename), "replace": _by(_rename)},
        **{"link": _LINK, "symlink": _LINK},
    },
    "multiprocessing.spawn": {
        "get_preparation_data": _by(lambda *_: _refuse("starts new Python processes"))
    },
    "sqlite3": {"connect": _sqlite_connect},
    "h5py": {
        "File.__init__": _hdf5_file,
        "ExternalLink.__init__": _hdf5_link("filename"),
        "VirtualSource.__init__": _hdf5_link("path_or_dataset"),
        "_hl.filters._external_entry": _external_storage,
    },
    "netCDF4": {"Dataset": _compiled_class("__init__", "filename")},
    "tables.file": {"File.__init__": _opener("filename", "mode", at=1)},
    "pyarrow": {"OSFile": _compiled_class("__new__", "path")},
    "pyarrow.feather": {"write_feather": _opener("dest", mode="w", at=1)},
    "pyarrow.parquet.core": {
        "ParquetWriter.__init__": _opener("where", mode="w", at=1),
        "ParquetFile.__init__": _opener("source", at=1),
        "read_table": _opener("source"),
    },
    "mpi4py.MPI": {"File": _mpi_file},
    "scipy.io._fast_matrix_market._fmm_core": {
        "open_read_file": _opener(""),
        "open_write_file": _opener("", mode="w"),
    },
}


@functools.cache
def _wrap_libraries() -> None:
    for name in _WRAPPERS.keys() & sys.modules.keys():
        _wrap(sys.modules[name])
    sys.meta_path.insert(0, _WrapOnImport())
    sys.addaudithook(_audit)


def _wrap(module: ModuleType) -> None:
    """Other modules' names for the same functions, as after `from os import remove`, follow."""
    replaced = {}
    for dotted, wrap in _WRAPPERS[module.__name__].items():
        *classes, name = dotted.split(".")
        owner = functools.reduce(getattr, classes, module)
        original = getattr(owner, name)
        wrapper = replaced[id(original)] = wrap(original)
        setattr(owner, name, wrapper)
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            able.update([wrapper] if original in able else [])
    spaces = [
        vars(other)
        for name, other in list(sys.modules.items())
        if type(other) is ModuleType and name not in ("posix", "_io", "netCDF4._netCDF4")
    ]
    if numpy := sys.modules.get("numpy.lib._datasource"):  # savetxt and loadtxt keep `open` there.
        spaces.append(numpy._file_openers._file_openers)
    for space in spaces:
        space.update({key: replaced[id(x)] for key, x in list(space.items()) if id(x) in replaced})


class _WrapOnImport:
    """A finder that wraps a library as soon as it is imported."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _WRAPPERS else None
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_wrap(module: ModuleType) -> None:
                execute(module)
                _wrap(module)

            spec.loader.exec_module = execute_and_wrap  # type: ignore[method-assign]
        return spec


def _audit(event: str, details: tuple[Any, ...]) -> None:
    if _overlay is None or _thread.is_diverting:
        return
    if event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
        _undiverted(_allow_temporary, _overlay, details[0])
    elif event in _CHANGES or (event == "open" and details[2] & _WRITING):
        _undiverted(_check_change, _overlay, details[0])
    elif event == "open" and not isinstance(details[0], int):  # A module or a script is read.
        _overlay.inputs.setdefault((_path(details[0]).absolute(), "content"), time.time_ns())
    elif event in _COMMANDS:
        _undiverted(_check_command, _overlay, details[_COMMANDS[event]])


def _allow_temporary(overlay: Overlay, name: Any) -> None:
    """A temporary file is nobody's yet, and may be handed to any library."""
    path = _path(name)
    if path.parent.is_dir() and not overlay.holds(path):
        overlay.exempt.add(path.resolve())


def _check_change(overlay: Overlay, given: Any) -> None:
    if not isinstance(given, int):
        path = _path(given).absolute()
        if not (overlay.holds(path) or overlay.is_exempt(path) or path.is_dir()):
            _refuse(f"changes {path} by a low-level call")


def _check_command(overlay: Overlay, command: Any) -> None:
    """Libraries ask other programs about fonts and the like. That is safe if no file is named."""
    words = [command] if isinstance(command, str | bytes | os.PathLike) else list(command)
    frame: Any = sys._getframe(3)
    while frame.f_globals.get("__name__") in ("subprocess", "os"):
        frame = frame.f_back
    text = " ".join(map(os.fsdecode, words)).removeprefix("/bin/sh -c ")
    is_query = _QUERIES.fullmatch(text) or _is_in_library(Path(frame.f_code.co_filename))
    named = (_path(word).absolute() for word in words[1:])
    if not is_query or any(os.path.isfile(x) and not overlay.is_exempt(x) for x in named):  # noqa: PTH113
        _refuse(f"runs the command `{text}`")

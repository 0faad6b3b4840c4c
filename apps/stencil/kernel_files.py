"""A stencil in a user's Python file. The file is run, as an import would run it."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import emu
from apps.stencil.definition import Stencil
from waferio.errors import unknown_name
from waferio.files import explaining

_MODULE = "kernel_file"
_GUARD = 'Put what is not a definition under `if __name__ == "__main__":`.'


def load_stencil(path: Path, name: str) -> Stencil:
    """Without a `name`, the file's only function."""
    with explaining("read", path):
        path.stat()
    if not path.is_file():
        raise emu.WaferbenchError(f"{path} is a folder, a pipe or a device. Give a Python file.")
    sys.path.append(str(path.absolute().parent))  # For the modules beside it.
    with blaming(path):
        try:
            content = runpy.run_path(str(path), run_name=_MODULE)
        except emu.WaferbenchError as error:
            raise emu.WaferbenchError(f"{path} failed as it was loaded: {error} {_GUARD}") from None
    functions = [key for key, each in content.items() if callable(each) and key[0] != "_"]
    own = [key for key in functions if getattr(content[key], "__module__", None) == _MODULE]
    if not (own or name in functions):
        raise emu.WaferbenchError(f"{path} defines no function. Write the stencil as one.")
    if not name and len(own) > 1:
        raise emu.WaferbenchError(
            f"{path} defines {', '.join(own)}. Name one, as in --kernel {path}:{own[-1]}."
        )
    name = name or own[0]
    if not callable(content.get(name)):
        raise emu.WaferbenchError(f"{path}: {unknown_name('function', name, own)}")
    stencil = Stencil(name, content[name])
    with blaming(path):
        kinds = {each.kind for each in stencil.arguments.values()}
    if not kinds or kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
        raise emu.WaferbenchError(
            f"{path}: {name} must name its arguments, the fields first, as in {name}(u, dt)."
        )
    return stencil


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn an exception of the user's code into one message, and keep its prints off stdout."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except emu.WaferbenchError:
        raise
    except SystemExit:
        raise emu.WaferbenchError(f"{path} exits before it has been used. {_GUARD}") from None
    except Exception as error:
        place, cause = str(path), str(error)
        for frame in traceback.extract_tb(error.__traceback__):
            if frame.filename == str(path):
                place = f"{path}:{frame.lineno}"
        if isinstance(error, SyntaxError) and error.filename:
            place, cause = f"{error.filename}:{error.lineno}", error.msg
        raise emu.WaferbenchError(
            f"{place}: {type(error).__name__}: {cause.rstrip('.')}. Correct the kernel's file."
        ) from None

"""Text is UTF-8 in every locale. In an ASCII one, "µs" or a file's name would be a failure."""

import io
import os
import sys

_PACKAGES = ("apps", "emu", "jobs", "precision")


def use_utf8() -> None:
    """Switch to UTF-8. Call it before MPI starts: one of our own commands may re-execute itself.

    Python fixes the encoding of file names and arguments at start-up. A user's script is never
    re-executed, as it may already have done something.
    """
    main = getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "")
    is_ours = main.partition(".")[0] in _PACKAGES and "utf8" not in sys._xoptions
    if is_ours and sys.getfilesystemencoding() == "ascii":
        command = [sys.executable, "-X", "utf8", *sys.orig_argv[1:]]
        os.execve(sys.executable, command, os.environ | {"PYTHONUTF8": "1"})
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)

"""A copy-on-write view of the file system: every change goes to a folder of its own."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

Access = Literal["read", "update", "replace"]
Aspect = Literal["content", "size", "names"]

BOOKS = ".trial"  # In the overlay's folder: removals, and files from outside the working folder.


class Overlay:
    """A file below the working folder has its copy at the same place below `folder`.

    All changes are on the disk, so processes that share `folder` see each other's. The methods
    take the paths that a script gives, and need Python's file functions undiverted.
    """

    def __init__(self, folder: Path, exempt: Iterable[Path]) -> None:
        self.folder, self.home = folder.resolve(), Path.cwd()
        self.exempt = {path.resolve() for path in exempt}  # These are changed in place.
        self.inputs: dict[tuple[Path, Aspect], int] = {}  # With the time of the first look, in ns.
        self._elsewhere = self.folder / BOOKS / "elsewhere"

    def locate(self, given: Path, access: Access = "read", follow: bool = True) -> Path:
        """The file to open in place of `given`. For an update, the user's is copied first."""
        path = self._canonical(given, follow)
        present, copy = self._present(path), self._copy_of(path)
        if self.is_exempt(path) or (present.exists() and not present.is_file()):
            return present
        if access == "read":
            return present
        if present.exists() and not os.access(present, os.W_OK):
            raise _error(errno.EACCES, given)
        self._make_room(path)
        if present.exists() and (present != copy or copy.is_symlink()):
            draft = copy.with_name(f".{copy.name}.{os.getpid()}")
            if access == "update":
                shutil.copy2(present, draft)
            else:
                draft.touch()
            if copy.is_symlink() or not copy.exists():  # Another rank may have been faster.
                draft.replace(copy)
            draft.unlink(missing_ok=True)
        return copy

    def is_exempt(self, path: Path) -> bool:
        if path.parts[1:2] in (("dev",), ("proc",)):
            return not path.is_relative_to("/dev/shm")
        return "__pycache__" in path.parts or not self.exempt.isdisjoint((path, *path.parents))

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.folder)

    def entries(self, given: Path) -> list[os.DirEntry[str]]:
        path = self._canonical(given)
        present, copy = self._present(path), self._copy_of(path)
        with os.scandir(given if present == given.resolve() else present) as listing:
            found = {x.name: x for x in listing if not self._mark(path / x.name).exists()}
        if copy.is_dir():
            with os.scandir(copy) as listing:
                found |= {x.name: x for x in listing if self._present(path / x.name) == Path(x)}
        return [x for name, x in found.items() if name != BOOKS and path / name != self.folder]

    def make_folder(self, given: Path) -> None:
        path = self._canonical(given, follow=False)
        if os.path.lexists(self._present(path)):
            raise _error(errno.EEXIST, given)
        self._make_room(path).mkdir()

    def remove_file(self, given: Path) -> None:
        path = self._canonical(given, follow=False)
        present = self._present(path)
        if not os.path.lexists(present):
            raise _error(errno.ENOENT, given)
        if present.is_dir() and not present.is_symlink():
            raise _error(errno.EISDIR, given)
        self._remove(path)

    def remove_folder(self, given: Path) -> None:
        if self.entries(given):
            raise _error(errno.ENOTEMPTY, given)
        self._remove(self._canonical(given, follow=False))

    def rename(self, old: Path, new: Path) -> None:
        """A user's file is not copied: the new name is a link to it."""
        source, target = (self._canonical(path, follow=False) for path in (old, new))
        present = self._present(source)
        if not os.path.lexists(present):
            raise _error(errno.ENOENT, old)
        if source == target:
            return
        if target.is_relative_to(source):
            raise _error(errno.EINVAL, new)
        if os.path.lexists(self._present(target)):
            if present.is_dir():
                self.remove_folder(target)
            elif self._present(target).is_dir() or not self.is_exempt(target):
                self.remove_file(target)
        place = self._make_room(target)
        if present.is_dir():
            place.mkdir()
            for entry in self.entries(source):
                self.rename(source / entry.name, target / entry.name)
        elif self.holds(present) or self.is_exempt(present):
            shutil.move(present, place)
        elif self.is_exempt(target):
            shutil.copy2(present, place)
        else:
            place.symlink_to(present)
        self._remove(source)

    def _canonical(self, given: Path, follow: bool = True) -> Path:
        """An absolute path without links, as it would be if nothing were diverted."""
        path = given.absolute()
        if self.holds(path):
            is_elsewhere = path.is_relative_to(self._elsewhere)
            base, home = (self._elsewhere, Path("/")) if is_elsewhere else (self.folder, self.home)
            path = home / path.relative_to(base)
        if path.parts[1:2] in (("dev",), ("proc",)):
            return path
        path = Path(os.path.normpath(Path(os.path.realpath(path.parent)) / path.name))
        return Path(os.path.realpath(path)) if follow and self._present(path) == path else path

    def _copy_of(self, path: Path) -> Path:
        if path.is_relative_to(self.home):
            return self.folder / path.relative_to(self.home)
        return self._elsewhere / path.relative_to("/")

    def _mark(self, path: Path) -> Path:
        """The file whose presence says that the user's `path` counts as removed."""
        return self.folder / BOOKS / hashlib.sha256(bytes(path)).hexdigest()

    def _present(self, path: Path) -> Path:
        copy = self._copy_of(path)
        if self.is_exempt(path):
            return path
        if any(self._mark(part).exists() for part in (path, *path.parents)):
            return copy
        return copy if os.path.lexists(copy) and not path.is_dir() else path

    def _make_room(self, path: Path) -> Path:
        """The place where a new `path` goes."""
        if not self._present(path.parent).is_dir():
            raise _error(errno.ENOENT, path)
        place = path if self.is_exempt(path) else self._copy_of(path)
        place.parent.mkdir(parents=True, exist_ok=True)
        return place

    def _remove(self, path: Path) -> None:
        place = path if self.is_exempt(path) else self._copy_of(path)
        if place.is_dir() and not place.is_symlink():
            place.rmdir()
        else:
            place.unlink(missing_ok=True)
        if place != path and os.path.lexists(path):
            self._mark(path).parent.mkdir(parents=True, exist_ok=True)
            self._mark(path).touch()


def _error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))

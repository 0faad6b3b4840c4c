"""NumPy's modules as a script sees them: the same names, with each call sent to `dispatch`."""

import importlib
import sys
from collections.abc import Callable
from functools import cache, wraps
from types import ModuleType
from typing import Any

import numpy as np

from emu.numpy.arrays import ndarray
from emu.numpy.dispatch import call, expect_traps

SUBMODULES = ("fft", "linalg", "random", "testing", "lib", "lib.stride_tricks")
_INDEXED = ("mgrid", "ogrid", "r_", "c_")
_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")


class Namespace(ModuleType):
    """Stands for one of NumPy's modules."""

    def __getattr__(self, name: str) -> Any:
        real = importlib.import_module(self.__name__.removeprefix("emu."))
        if name in ("__path__", "__file__"):
            raise AttributeError(name)
        value = sys.modules.get(f"{self.__name__}.{name}") or stand_in(name, getattr(real, name))
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return dir(importlib.import_module(self.__name__.removeprefix("emu.")))


def stand_in(name: str, value: Any) -> Any:
    if value is np.ndarray:
        return ndarray
    if value is np.seterr or value is np.errstate:
        expect_traps()
    if name in _INDEXED:
        return _Indexed(value)
    if isinstance(value, np.ufunc):
        return _Ufunc(value)
    if value is np.random.default_rng:
        return _default_rng
    if value is np.random.Generator or value is np.random.RandomState:
        return _drawing(value)
    is_function = callable(value) and not isinstance(value, type) and not name.startswith("_")
    return _dispatching(value) if is_function and hasattr(value, "__name__") else value


def is_stand_in(value: Any) -> bool:
    """Whether a value is a module or a function of ours that does its work through `dispatch`."""
    is_function = getattr(value, "__code__", None) is _DISPATCHING
    return is_function or isinstance(value, Namespace | _Ufunc)


def _dispatching(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function, updated=())
    def dispatching(*arguments: Any, **keywords: Any) -> Any:
        return call(function, arguments, keywords)

    return dispatching


_DISPATCHING = _dispatching(len).__code__


class _Ufunc:
    def __init__(self, ufunc: np.ufunc) -> None:
        self._ufunc = ufunc

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return call(self._ufunc, arguments, keywords)

    def __getattr__(self, name: str) -> Any:
        value = getattr(object.__getattribute__(self, "_ufunc"), name)
        return _dispatching(value) if name in _UFUNC_METHODS else value

    def __repr__(self) -> str:
        return repr(self._ufunc)


class _Indexed:
    """`np.mgrid`, `np.r_` and their like."""

    def __init__(self, maker: Any) -> None:
        self._maker = maker

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if self._maker is np.r_ and not any(isinstance(part, slice | str) for part in parts):
            return call(np.concatenate, ([call(np.atleast_1d, (x,), {}) for x in parts],), {})
        return call(self._maker.__getitem__, (key,), {})


@cache
def _drawing(kind: type) -> type:
    """A generator of NumPy's whose arrays are ours. The host draws them, as inputs."""
    names = (name for name in dir(kind) if not name.startswith("_") and name != "spawn")
    methods = {x: _dispatching(getattr(kind, x)) for x in names if callable(getattr(kind, x))}
    return type(kind.__name__, (kind,), methods)


def _default_rng(seed: Any = None) -> Any:
    """Without a seed it takes one from `unseeded`, which a run seeds so that all ranks agree."""
    if isinstance(seed, np.random.Generator):
        return seed
    own = unseeded.spawn(1)[0] if seed is None else seed
    return _drawing(np.random.Generator)(np.random.default_rng(own).bit_generator)


unseeded = np.random.SeedSequence()

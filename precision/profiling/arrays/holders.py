"""NumPy's compiled operations on subclasses of `ndarray`, and on pandas' and xarray's objects."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from precision.profiling.arrays.tracked import Followed, Scalar, Tracked, mapped, plain

# The methods of `ndarray` that compute. The others move, compare or describe.
COMPUTING_METHODS = ("sum", "prod", "mean", "var", "std", "cumsum", "cumprod", "dot", "trace")
UFUNCS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
}


def is_subclass(value: Any) -> bool:
    return isinstance(value, np.ndarray) and type(value) not in (np.ndarray, Tracked)


def is_labelled(value: Any) -> bool:
    """Whether a value is one of pandas' or xarray's, which NumPy takes as a plain array."""
    kind = type(value)
    return kind.__module__.startswith(("pandas", "xarray")) and hasattr(kind, "__array_ufunc__")


def defines(value: Any, method: str) -> bool:
    """Whether a special method of a value's is written in Python, and not by the profiler."""
    is_written = inspect.isfunction(getattr(type(value), f"__{method}__", None))
    return is_written and not isinstance(value, Followed)


def bare(given: Any) -> Any:
    """With followed views of the numbers in place of their holders."""
    return mapped(
        lambda x: np.asarray(x).view(Tracked) if is_subclass(x) or is_labelled(x) else x, given
    )


def rewrapped(result: Any, operands: Sequence[Any], context: Any = None) -> Any:
    """In the class that NumPy would have given to the result of these operands."""
    holders = [operand for operand in operands if is_subclass(operand)]
    if not holders or type(result) is not Tracked:
        return result
    holder = max(holders, key=lambda x: x.__array_priority__)
    return holder.__array_wrap__(plain(result), context, False)


def through_ufunc(
    compute: Callable[..., Any],
    ufunc: np.ufunc,
    method: str,
    inputs: Sequence[Any],
    options: dict[str, Any],
) -> Any:
    """A ufunc on subclasses that leave ufuncs to NumPy. `compute` takes it on followed arrays."""
    result = compute(ufunc, method, bare(tuple(inputs)), bare(options))
    operands = tuple(x if type(x) is Scalar else plain(x) for x in inputs)
    context = (ufunc, plain(operands), 0) if method == "__call__" else None
    if len(options.get("out", ())) != 1:
        return mapped(lambda part: rewrapped(part, inputs, context), result)
    (target,) = options["out"]
    return target.__array_wrap__(target, context, False) if is_subclass(target) else target

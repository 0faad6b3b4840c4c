"""Machine operations that Numba does not offer."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _lowest_bit(context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


def _bit_length(context: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(ir.IntType(64)(64), builder.ctlz(arguments[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


def _call_address(context: Any, function: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        long = ir.IntType(64)
        pointer = builder.inttoptr(arguments[0], ir.FunctionType(long, [long]).as_pointer())
        return builder.call(pointer, arguments[1:])

    return types.int64(types.int64, types.int64), emit


if TYPE_CHECKING:

    def lowest_bit(word: int) -> int: ...

    def bit_length(word: int) -> int: ...

    def call_address(function: int, words: int) -> int: ...

else:
    lowest_bit, bit_length, call_address = map(intrinsic, (_lowest_bit, _bit_length, _call_address))

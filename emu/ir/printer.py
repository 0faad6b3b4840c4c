"""A program as text."""

from collections.abc import Iterable, Iterator

from precision.kernel.graph import Operation


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


def dimensions(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def operation_text(operation: Operation) -> str:
    unit = ".matrix" if operation.engine or operation.terms else ""
    return f"{operation.op.name.lower()}.{operation.format.name}{unit}"

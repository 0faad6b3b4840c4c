"""What a `with` opens in a hand-written program: a task, a loop or a choice."""

from contextlib import AbstractContextManager
from typing import Any, Self

from emu.ir.callers import calling_line
from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.definition import ProgramDef, TaskCode


class Block:
    """A `with` block. Its program cannot be loaded until it is opened, or the body is misplaced."""

    def __init__(self, owner: ProgramDef, what: str, body: AbstractContextManager[None]) -> None:
        self.owner, self._what, self._body = owner, what, body
        owner.unopened[self] = (
            f"{calling_line()}: {what} has no body. Open it in a `with` statement, and indent "
            "the body, or `pass`, below that."
        )

    def __enter__(self) -> Self:
        if self.owner.unopened.pop(self, None) is None:
            raise mistake(f"{self._what} has a body already. Open it only once.")
        self._body.__enter__()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._body.__exit__(*failure)


class Task(Block):
    """A task of a program. Write its body in `with task:`."""

    def __init__(
        self, owner: ProgramDef, code: TaskCode, body: AbstractContextManager[None]
    ) -> None:
        super().__init__(owner, f"Task '{code.name}'", body)
        self.code, self.name = code, code.name

    def __repr__(self) -> str:
        return f"task '{self.name}' of {self.owner.label}"

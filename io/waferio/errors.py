"""The failures that users are expected to meet, each with its exit status."""

import difflib
from collections.abc import Iterable
from typing import Any


class WaferbenchError(Exception):
    """Bad input. The message gives the value, the rule and the way out."""

    exit_status = 2


class NoSuchMethodError(WaferbenchError, AttributeError):
    """One of NumPy's methods was called on what only looks like its arrays."""


class IndexRangeError(WaferbenchError, IndexError):
    """An index that the device computed names no point of its array."""


class DoesNotFitError(WaferbenchError):
    """The problem needs more of something than the machine has."""


class NonFiniteError(WaferbenchError):
    """A computation produced an infinity or a NaN. Any `profile` goes up to there."""

    profile: Any = None
    exit_status = 3


class DeadlockError(WaferbenchError):
    """Emulated cores wait for messages that will never come."""

    exit_status = 3


class ConflictError(WaferbenchError):
    """A static schedule asks for what the hardware cannot do."""


class ChecksumError(WaferbenchError):
    """A product did not match its checksum."""

    exit_status = 3


class StoppedError(WaferbenchError):
    """A signal came, and the run has saved itself."""

    exit_status = 75


def unknown_name(kind: str, name: str, known: Iterable[str]) -> WaferbenchError:
    """The error for a misspelt name: it offers the nearest right one, or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(name.lower(), choices, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
    return WaferbenchError(f"Unknown {kind} {name!r}." + (f" {advice}" if choices else ""))

"""Recording an application's program on a caller's device, with no run folder."""

from collections.abc import Mapping
from typing import Any, TypeVar

import emu
from waferio.errors import unknown_name
from waferio.toml_files import validate

Options = TypeVar("Options", bound=emu.Options)


def options_for(device: emu.Device, kind: type[Options], own: Mapping[str, Any]) -> Options:
    """The application's `own` options, with the device's seed."""
    require_kind(device, emu.Device, "emu.Device")
    if misplaced := own.keys() & emu.Options.model_fields.keys():
        raise emu.WaferbenchError(f"{min(misplaced)}= is for the device. Give it to emu.Device.")
    known = [name for name in kind.model_fields if name not in emu.Options.model_fields]
    if unknown := own.keys() - set(known):
        raise unknown_name("option", min(unknown), known)
    return validate(
        kind, {"seed": device.options.seed, "estimate": device.options.estimate, **own}, str
    )


def require_kind(argument: object, kind: type, maker: str) -> None:
    if not isinstance(argument, kind):
        raise emu.WaferbenchError(
            f"The first argument is of type {type(argument).__name__}. Give what {maker} returns."
        )


def discard(*slabs: object) -> None:
    """A sink for results that are sent to the host, but not kept."""

"""Recording an application's program on a caller's device, with no run folder."""

from collections.abc import Mapping
from typing import Any, TypeVar

import emu
from waferio.toml_files import validate

Options = TypeVar("Options", bound=emu.Options)


def options_for(device: emu.Device, kind: type[Options], own: Mapping[str, Any]) -> Options:
    """The application's `own` options, with the device's seed."""
    if misplaced := own.keys() & emu.Options.model_fields.keys():
        raise emu.WaferbenchError(f"{min(misplaced)}= is for the device. Give it to emu.Device.")
    return validate(
        kind, {"seed": device.options.seed, "estimate": device.options.estimate, **own}, str
    )


def discard(*slabs: object) -> None:
    """A sink for results that are sent to the host, but not kept."""

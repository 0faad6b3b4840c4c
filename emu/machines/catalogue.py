"""Finding a machine by name or file, and overriding its parameters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from emu.machines.schema import FAMILIES, VERSION, Machine
from waferio.errors import WaferbenchError, unknown_name
from waferio.toml_files import as_number, read_toml, validate

_FOLDER = Path(__file__).parent
_OVERRIDE_SOURCE = "set for this run"


def machine_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def is_machine_file(name: str) -> bool:
    return name.lower().endswith(".toml")


def machine_path(name: str) -> Path:
    if is_machine_file(name):
        return Path(name)
    plain = name.strip().lower().replace("-", "")
    if plain not in machine_names():
        raise unknown_name("machine", name, [*machine_names(), "FILE.toml"])
    return _FOLDER / f"{plain}.toml"


def load_machine(name: str, overrides: Mapping[str, Any] | None = None) -> Machine:
    path = machine_path(name)
    content = read_toml(path, VERSION)
    if "based_on" in content:
        content = _completed(path, content)
    if "family" not in content:
        raise WaferbenchError(
            f"{path} names no family, so it is not a machine file. Start from the one that "
            "`python -m emu machines wse2` names."
        )
    family = str(content["family"])
    if family not in FAMILIES:
        raise WaferbenchError(f"{path}: {unknown_name('family', family, FAMILIES)}")
    machine = validate(FAMILIES[family], content, lambda key: f"{path}: {key}")
    if is_machine_file(name):
        _check_units(path, machine)
    if not overrides:
        return machine

    for key, value in overrides.items():
        if not content.get("parameters"):
            raise WaferbenchError(f"Machine {machine.name} has no parameters. Leave out --set.")
        if key not in content["parameters"]:
            raise unknown_name(f"{machine.name} parameter", key, content["parameters"])
        parameter = content["parameters"][key]
        if isinstance(parameter["value"], list) and isinstance(value, str):
            value = value.strip("[] ").split(",")
        parameter.update(value=as_number(value), status="assumed", source=_OVERRIDE_SOURCE)
    content["validation"] += f" Changed for this run: {', '.join(overrides)}."
    return validate(FAMILIES[family], content, lambda key: f"--set {key.split('.')[1]}")


def _completed(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """What the file leaves out is as in the built-in machine that it is based on."""
    name, own = str(content.pop("based_on")), content.pop("parameters", {})
    if is_machine_file(name) or not isinstance(own, dict):
        raise WaferbenchError(
            f"{path}: based_on names a built-in machine, and [parameters] holds what differs."
        )
    base = load_machine(name).model_dump(mode="json")
    return base | content | {"parameters": base["parameters"] | own}


def _check_units(path: Path, machine: Machine) -> None:
    """A family's units are those of its built-in machines. Nothing is converted."""
    built_in = next(m for m in map(load_machine, machine_names()) if m.family == machine.family)
    for (key, given), (_, usual) in zip(machine.parameters, built_in.parameters, strict=True):
        if given.unit.strip().lower() != usual.unit.lower():
            raise WaferbenchError(
                f'{path}: {key} is in {given.unit!r}. Convert it, and write unit = "{usual.unit}".'
            )

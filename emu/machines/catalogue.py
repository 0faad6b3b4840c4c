"""Finding a machine by name or file, and overriding its parameters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from emu.machines.schema import FAMILIES, VERSION, Machine
from waferio.errors import WaferbenchError, unknown_name
from waferio.toml_files import as_number, read_toml, validate

_FOLDER = Path(__file__).parent
_OVERRIDE_SOURCE = "set for this run"
# What version 2 of the format added to each family's parameters, and what it took away.
_FUNCTIONS = "exp_cycles log_cycles sine_cycles tanh_cycles"
_ADDED = {
    "wafer": f"{_FUNCTIONS} f32_lanes rate_f32_copy bank_conflict_factor descriptor_registers "
    "row_fetch_cycles host_queues queue_names_microthread",
    "tensix": f"{_FUNCTIONS} harvested dispatch multiply_add_cycles compare_cycles sqrt_cycles "
    "tile_cycles unpack_word_bytes matrix_rows stream_block_pages matrix_energy_share "
    "ethernet_core_bytes_per_cycle ethernet_interval_cycles",
    "lpu": "unit_gap_cycles",
}
_WITHOUT_EFFECT = {
    "harvested": [0, 0],
    "dispatch": [0, 0],
    "ethernet_interval_cycles": 0,
    "ethernet_core_bytes_per_cycle": 1e6,
}
_RETIRED = "start_interval_cycles"
_OLD_FIT = (
    "That was said of version 1 of the cost model. These values are unchecked with today's: use "
    "based_on to take the built-in ones."
)


def machine_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def is_machine_file(name: str) -> bool:
    return name.lower().endswith(".toml")


def machine_path(name: str) -> Path:
    if is_machine_file(name):
        return Path(name)
    known = {_normalised(stem): stem for stem in machine_names()}
    if _normalised(name) not in known:
        raise unknown_name("machine", name, [*known.values(), "FILE.toml"])
    return _FOLDER / f"{known[_normalised(name)]}.toml"


def _normalised(name: str) -> str:
    return name.strip().lower().replace("-", "")


def load_machine(name: str, overrides: Mapping[str, Any] | None = None) -> Machine:
    path = machine_path(name)
    content = read_toml(path, VERSION)
    is_whole = "based_on" not in content
    if not is_whole:
        content = _with_base(path, content)
    if "family" not in content:
        raise WaferbenchError(
            f"{path} names no family, so it is not a machine file. Start from the one that "
            "`python -m emu machines wse2` names."
        )
    family = str(content["family"])
    if family not in FAMILIES:
        raise WaferbenchError(f"{path}: {unknown_name('family', family, FAMILIES)}")
    if content["version"] == 1:
        content = _from_version_1(content, is_whole)
    machine = validate(FAMILIES[family], content, lambda key: f"{path}: {key}")
    if is_machine_file(name):
        built_in = map(load_machine, machine_names())
        same_family = [other for other in built_in if other.family == machine.family]
        _check_units(path, machine, same_family[0])
        content["validation"] += _caveat(machine, same_family)
        machine = machine.model_copy(update={"validation": content["validation"]})
    if family == "tensix":  # A stored run file may set the retired parameter.
        overrides = {key: value for key, value in (overrides or {}).items() if key != _RETIRED}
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
        if key in _FUNCTIONS.split() and not (isinstance(value, list | tuple) and len(value) == 2):
            raise WaferbenchError(f"{key} is two numbers, for f32 and 16 bits. Give them as 90,50.")
        parameter.update(value=as_number(value), status="assumed", source=_OVERRIDE_SOURCE)
    content["validation"] += f" Changed for this run: {', '.join(overrides)}."
    return validate(FAMILIES[family], content, lambda key: f"--set {key.split('.')[1]}")


def _from_version_1(content: dict[str, Any], is_whole: bool) -> dict[str, Any]:
    """Take the parameters that version 2 added from the built-in machine that is most alike.

    The file keeps every value that it states. If it `is_whole`, and not based on a built-in
    machine, it keeps all its workers too.
    """
    own, family = content.get("parameters"), content["family"]
    if family not in _ADDED or not isinstance(own, dict):
        return content | {"version": VERSION}
    models = [load_machine(name).model_dump(mode="json") for name in machine_names()]
    tables = [model["parameters"] for model in models if model["family"] == family]
    nearest = max(tables, key=lambda table: sum(own.get(key) == table[key] for key in table))
    added = {key: nearest[key] for key in _ADDED[family].split()}
    for key in added.keys() & _WITHOUT_EFFECT:
        added[key] |= {"value": _WITHOUT_EFFECT[key], "status": "assumed", "source": "no effect"}
    kept = {key: value for key, value in own.items() if key != _RETIRED}
    if is_whole and family != "lpu" and isinstance(content.get("validation"), str):
        content = content | {"validation": f"{content['validation']} {_OLD_FIT}"}
    return content | {"version": VERSION, "parameters": added | kept}


def _with_base(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Fill in what a file leaves out from the built-in machine that it is `based_on`."""
    name, own = str(content.pop("based_on")), content.pop("parameters", {})
    if is_machine_file(name) or not isinstance(own, dict):
        raise WaferbenchError(
            f"{path}: based_on names a built-in machine, and [parameters] holds what differs."
        )
    base = load_machine(name).model_dump(mode="json")
    if "validation" in content and path.parent != _FOLDER:
        del base["checks"]  # The file speaks for itself.
    for key, given in own.items():
        stated = given if isinstance(given, dict) else {"value": given}
        unit = {"unit": base["parameters"][key]["unit"]} if key in base["parameters"] else {}
        own[key] = unit | {"status": "assumed", "source": f"set in {path.name}"} | stated
    return base | content | {"parameters": base["parameters"] | own}


def _caveat(machine: Machine, same_family: list[Machine]) -> str:
    """A warning for a changed copy of a built-in file that still has its `validation` text."""
    originals = [other for other in same_family if other.validation == machine.validation]
    changes = {other.name: _differences(machine, other) for other in originals}
    nearest = min(changes, key=lambda name: len(changes[name]), default=None)
    if nearest is None or not changes[nearest]:
        return ""
    return f" That is {nearest}'s; this machine differs in {', '.join(changes[nearest])}."


def _differences(machine: Machine, other: Machine) -> list[str]:
    pairs = zip(machine.parameters, other.parameters, strict=True)
    changed = [key for (key, own), (_, usual) in pairs if own.value != usual.value]
    if getattr(machine, "formats", ()) != getattr(other, "formats", ()):
        changed.append("formats")
    return changed


def _check_units(path: Path, machine: Machine, built_in: Machine) -> None:
    """Refuse units other than those of the family's built-in machines. Nothing is converted."""
    for (key, given), (_, usual) in zip(machine.parameters, built_in.parameters, strict=True):
        if given.unit.strip().lower() != usual.unit.lower():
            raise WaferbenchError(
                f'{path}: {key} is in {given.unit!r}. Convert it, and write unit = "{usual.unit}".'
            )

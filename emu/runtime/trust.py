"""How far a run's time can be trusted: the measured error of each kind of work that it did."""

from collections.abc import Mapping

from emu.machines.schema import Check, Machine, WorkKind

_LEAST_SHARE = 0.05  # A kind of work that takes less of the cycles is not mentioned.


def trust(machine: Machine, cycles: Mapping[WorkKind, int]) -> str:
    """`cycles` has the busy cycles of each kind of work. The machine's own words come last."""
    whole, lines = sum(cycles.values()), []
    for kind in sorted(cycles, key=cycles.__getitem__, reverse=True) if machine.checks else ():
        if cycles[kind] and cycles[kind] >= _LEAST_SHARE * whole:
            evidence = _evidence(machine.checks.get(kind))
            lines.append(
                f"{kind.capitalize()}, {cycles[kind] / whole:.0%} of the work: {evidence}."
            )
    return " ".join([*lines, machine.validation])


def _evidence(check: Check | None) -> str:
    if check is None:
        return "not checked against a measured program"
    fitted = ", to which costs were fitted" if check.fitted else ""
    if check.rows == 1:
        return f"{check.worst:.0%} off one measured program{fitted}"
    spread = f"median error {check.median:.0%} and worst {check.worst:.0%}"
    return f"{spread} over {check.rows:,} measured programs{fitted}"

"""`python -m emu`: running a NumPy script, commands about the machines, and reports of runs."""

import json as json_format
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Annotated, Any

import tyro

from emu.machines.catalogue import load_machine, machine_names, machine_path
from emu.machines.schema import HostMachine, Machine
from emu.mpi.process import report_failures_briefly, world
from emu.report.peaks import Peak
from emu.report.text import with_prefix
from emu.targets.common.family import family_class
from waferio.errors import WaferbenchError
from waferio.tables import print_table

_FEW_ROWS = 20  # Of more, the errors are also given by benchmark.


def machines(
    name: Annotated[str, tyro.conf.Positional] = "", json: bool = False, achieved: bool = False
) -> None:
    """List the machines, or show one with the unit and source of each parameter.

    Args:
        name: A machine's name, or FILE.toml.
        json: Print JSON.
        achieved: Beside a Tenstorrent machine's peak bandwidths, emulate what its networks reach.
    """
    machine = load_machine(name) if name else None
    peaks = _peaks(machine, achieved) if machine else []
    if achieved and not any(peak.achieved for peak in peaks):
        raise WaferbenchError("--achieved needs a Tenstorrent machine's name, such as blackhole.")
    if machine is None:
        _list_machines(json)
    elif json:
        print(json_format.dumps(_described(machine, peaks), indent=2))
    else:
        _print_machine(machine, machine_path(name))
        if peaks:
            _print_peaks(peaks)


def _list_machines(json: bool) -> None:
    known = list(map(load_machine, machine_names()))
    if json:
        described = [_described(machine, _peaks(machine, achieved=False)) for machine in known]
        print(json_format.dumps(described, indent=2))
    else:
        rows = [(machine.name, machine.description, machine.validation) for machine in known]
        print_table(("machine", "description", "validation"), rows)


def _peaks(machine: Machine, achieved: bool) -> list[Peak]:
    if isinstance(machine, HostMachine):
        return []
    return family_class(machine).peaks(machine, achieved)


def _described(machine: Machine, peaks: list[Peak]) -> dict[str, Any]:
    content = machine.model_dump(mode="json")
    return content | {"peaks": list(map(asdict, peaks))} if peaks else content


def _print_machine(machine: Machine, path: Path) -> None:
    print(f"{machine.name}: {machine.description}\n{machine.validation}")
    if not isinstance(machine, HostMachine):
        print(f"Formats: {', '.join(machine.formats)}")
    print(f"To describe another, copy {path}")
    print_table(
        ("parameter", "value", "unit", "status", "source"),
        [(key, p.value, p.unit, p.status, p.source) for key, p in machine.parameters],
    )


def _print_peaks(found: list[Peak]) -> None:
    print()
    print_table(
        ("peak", "value", "achieved" if any(peak.achieved for peak in found) else "", "basis"),
        [
            (name, with_prefix(value, unit), with_prefix(reached, unit) if reached else "", basis)
            for name, value, unit, basis, reached in map(astuple, found)
        ],
    )


def validate(
    files: Annotated[tuple[Path, ...], tyro.conf.Positional] = (),
    json: bool = False,
    plot: Path | None = None,
) -> None:
    """Emulate each row of tables of measurements, and compare.

    Args:
        files: CSV files with the columns machine, benchmark, parameters, value and unit. By
            default, the published figures that come with waferbench.
        json: Print JSON.
        plot: A picture to write, of predicted against measured.
    """
    from apps import validation  # A row runs an application's own program.
    from emu.targets.tensix.benchmarks.catalogue import PROBES

    if plot:
        validation.require_picture(plot)
    comparisons = validation.compare(*files, probes=PROBES)
    if world().rank:
        return
    summary = validation.errors(comparisons)
    if json:
        content = {"schema": 1, "rows": list(map(asdict, comparisons)), **summary}
        print(json_format.dumps(content, indent=2))
    else:
        _print_comparisons(comparisons, summary["machines"])
    if plot:
        validation.save_plot(comparisons, plot)


def _print_comparisons(comparisons: Sequence[Any], machines: Mapping[str, Any]) -> None:
    def cells(row: Any) -> tuple[str, ...]:
        times = (f"{x:,.8g}" if x else "-" for x in (row.measured, row.predicted, row.automatic))
        error = "-" if row.error is None else f"{row.error:+.1%}"
        return (
            row.machine,
            row.benchmark,
            row.parameters,
            row.unit,
            *times,
            error,
            row.program or "-",
        )

    headings = "machine benchmark parameters unit measured predicted automatic error program"
    print_table(tuple(headings.split()), list(map(cells, comparisons)))
    for benchmark, note in dict.fromkeys((row.benchmark, row.note) for row in comparisons):
        if note:
            print(f"{benchmark}: {note}")
    for machine, errors in machines.items():
        print(f"{machine}: median error {errors['median']:.1%}, worst {errors['worst']:.1%}")
        for name, own in errors["benchmarks"].items() if errors["rows"] > _FEW_ROWS else ():
            print(f"  {name}: median {own['median']:.1%} in {own['rows']:,} rows")


def report(folders: Annotated[tuple[Path, ...], tyro.conf.Positional]) -> None:
    """Write report.html into the first folder: of one run, or comparing runs or a sweep's points.

    A comparison of runs is also kept as report-with-NAME.html, and the first run's own page, if
    there was one, as report-own.html.

    Args:
        folders: Run folders, or the folder of a sweep or a comparison.
    """
    from emu.report.pages import write_report  # Matplotlib.

    path = world().on_root("report", lambda: write_report(folders))
    if world().rank == 0:
        print(f"The report is {path}")


def run() -> None:
    """Run a NumPy script on an emulated machine: SCRIPT.py [OPTIONS] [-- ITS OWN ARGUMENTS]."""
    from emu.numpy.script.command import main

    main(sys.argv[2:])


if __name__ == "__main__":
    report_failures_briefly()
    if sys.argv[1:2] == ["run"]:  # It has the common options, and so their parser.
        run()
    else:
        commands = {own.__name__: own for own in (run, machines, validate, report)}
        tyro.extras.subcommand_cli_from_dict(commands, prog="python -m emu")

"""A covariance against f64, and every method's error and cost."""

from dataclasses import asdict
from functools import partial
from typing import Any

import emu
from apps.common import Error
from apps.xtx.covariance import Covariance
from apps.xtx.data import Data
from apps.xtx.options import Options, Settings
from apps.xtx.passes import Passes
from precision.products.methods import NAMES
from waferio.tables import table_text

_MACHINE = ("machine", "set", "chips", "cores", "engine", "format", "rounding", "seed", "estimate")


def reference(data: Data, ddof: int) -> Covariance:
    return _computed(emu.Device("host"), data, Settings.model_validate({"ddof": ddof}))


def error(covariance: Covariance, exact: Covariance) -> Error:
    return covariance._passes.device.on_root(lambda: Error.of(covariance._matrix, exact._matrix))


def compare(data: Data, options: Options, exact: Covariance | None) -> list[dict[str, Any]]:
    """Of the covariance alone, each on its own fastest placement. A refusal is a result too."""
    rows = []
    for method in NAMES:
        row: dict[str, Any] = {"method": method, "refused": None}
        sums = options.accumulate if method == "native" else None
        try:
            device = emu.Device(**options.model_dump(include=set(_MACHINE)))
            settings = options.model_copy(update={"method": method, "accumulate": sums})
            covariance, report = _computed(device, data, settings), device.report()
            row["products"] = max((each.products for each in report.methods), default=1)
            row["error"] = exact and asdict(error(covariance, exact))
            row |= {key: getattr(report, key) for key in ("seconds", "transfer_seconds", "joules")}
        except emu.WaferbenchError as refusal:
            row["refused"] = str(refusal)
        rows.append(row)
    return rows


def as_text(rows: list[dict[str, Any]]) -> str:
    def cells(row: dict[str, Any]) -> list[str]:
        costs = zip(("seconds", "transfer_seconds", "joules"), "ssJ", strict=True)
        return [
            row["method"],
            str(row["products"]),
            f"{row['error']['relative_l2']:.1e}" if row["error"] else "-",
            *("-" if row[key] is None else emu.with_prefix(row[key], unit) for key, unit in costs),
        ]

    headings = "method", "products", "error", "device", "host link", "energy"
    table = table_text(headings, [cells(each) for each in rows if not each["refused"]])
    refusals = (f"{x['method']}: {x['refused'].split('. ')[0]}." for x in rows if x["refused"])
    return "\n".join([table, *refusals])


def _computed(device: emu.Device, data: Data, settings: Settings) -> Covariance:
    record = partial(Covariance, ddof=settings.ddof)
    covariance = record(Passes.fitted(device, data, settings, record))
    device.run()
    return covariance

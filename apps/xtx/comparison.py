"""A covariance against f64, and every method's error and cost."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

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


@dataclass(frozen=True)
class CovarianceError(Error):
    """`standardized_max` is the largest as a share of its two columns' standard deviations."""

    standardized_max: float

    def __str__(self) -> str:
        return f"{self.against('f64')}, and {self.standardized_max:.2g} at most in standard units"


def error(
    covariance: Covariance, exact: Covariance, where: emu.ErrorMap | None = None
) -> CovarianceError:
    def measure() -> CovarianceError:
        found, wanted = covariance.root_matrix, exact.root_matrix
        deviations = exact.root_deviations()
        if where is not None:
            where.add(found, wanted)
        units = np.where(deviations, deviations, np.inf)
        worst = float(np.abs((found - wanted) / units / units[:, None]).max())
        return CovarianceError(**asdict(Error.of(found, wanted)), standardized_max=worst)

    return covariance.passes.device.on_root(measure)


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
            f"{row['error']['standardized_max']:.1e}" if row["error"] else "-",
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

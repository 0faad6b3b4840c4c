"""Saving and restoring the run, and its f64 reference with it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import emu
from apps.swe.basin import Basin
from apps.swe.model import Model
from apps.swe.options import Options
from waferio import checkpoint, fields
from waferio.run_folder import CHECKPOINT_FILE, FIELDS_FILE


@dataclass(frozen=True)
class Saved:
    path: Path
    step: int
    basin: Basin
    models: list[str]

    def restore(self, name: str, model: Model) -> None:
        for key, array in model.arrays.items():
            model.device.restore(array, partial(checkpoint.read_slab, self.path, f"{name}/{key}"))


def find(folder: Path, options: Options) -> Saved | None:
    """The checkpoint of a run that is to go on, if it got as far as one."""
    recorded = fields.recorded_steps(folder / FIELDS_FILE)
    saved, path = None, folder / CHECKPOINT_FILE
    if path.exists():
        description = checkpoint.read_description(path)
        options.require_same_physics(description["physics"])
        saved = Saved(
            path, description["step"], Basin(**description["basin"]), description["models"]
        )
    reached = max([*recorded, saved.step if saved else 0])
    if reached > options.steps:
        raise emu.WaferbenchError(
            f"The run in {folder} has reached step {reached}, which is past --steps "
            f"{options.steps}. Steps count from the start; give at least {reached}."
        )
    return saved if saved and saved.step else None


def save(models: Mapping[str, Model], options: Options) -> None:
    """The models are at the same step. The first one's device has the run folder."""
    first = next(iter(models.values()))
    device, path = first.device, first.device.folder / CHECKPOINT_FILE
    description = {
        "step": first.step,
        "physics": options.physics(),
        "basin": asdict(first.basin),
        "models": list(models),
    }
    layouts = {
        f"{name}/{key}": (array.shape, array.saved_dtype)
        for name, model in models.items()
        for key, array in model.arrays.items()
    }

    def store(names: list[str], rows: slice, *slabs: NDArray[Any]) -> None:
        for name, values in zip(names, slabs, strict=True):
            write(name, rows, values)

    for model in models.values():
        model.device.run()
    with checkpoint.writing(path, description, layouts, device.on_root) as write:
        for name, model in models.items():
            names = [f"{name}/{key}" for key in model.arrays]
            model.device.save(list(model.arrays.values()), partial(store, names))

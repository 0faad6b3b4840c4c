"""Saving and restoring the run, and its f64 reference with it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from apps.swe.basin import Basin
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.output import Output
from waferio import checkpoint, fields
from waferio.run_folder import CHECKPOINT_FILE

RUN, REFERENCE = "run", "reference"  # The names of the models.


@dataclass(frozen=True)
class Saved:
    """A checkpoint. One of format version 1 has no `identity` and no `records`."""

    path: Path
    step: int
    basin: Basin
    models: list[str]
    identity: dict[str, Any] | None
    records: tuple[int, str] | None  # How many had been written, and their digest.

    def follows(self, records: fields.Records) -> bool:
        """Whether these begin with the records that had been written when it was saved."""
        return self.records is None or records.digest(self.records[0]) == self.records[1]

    def restore(self, name: str, model: Model) -> None:
        for key, array in model.arrays.items():
            model.device.restore(array, partial(checkpoint.read_slab, self.path, f"{name}/{key}"))


def read_saved(path: Path, options: Options) -> Saved | None:
    """The checkpoint of a run that is to go on, if it got as far as one."""
    if not path.exists():
        return None
    description = checkpoint.read_description(path, "basin")
    if description["version"] == 1:
        physics = description["physics"]
        if options.policy is not None:
            del physics["rounding"]  # It was stored as given, before the policy decided it.
        options.require_same_physics(physics)
    return Saved(
        path,
        description["step"],
        Basin(**description["basin"]),
        description["models"],
        description.get("identity"),
        description.get("records"),
    )


def save(models: Mapping[str, Model], output: Output) -> None:
    """The models are at the same step. The first one's device has the run folder."""
    for model in models.values():
        model.device.run()
    first = next(iter(models.values()))
    device, path = first.device, first.device.folder / CHECKPOINT_FILE
    description = {
        "step": first.step,
        "basin": asdict(first.basin),
        "models": list(models),
        "identity": output.identity,
        "records": device.on_root(lambda: (len(output.file.steps), output.file.digest())),
    }
    layouts = {
        f"{name}/{key}": (array.shape, array.saved_dtype)
        for name, model in models.items()
        for key, array in model.arrays.items()
    }

    def store(names: list[str], rows: slice, *slabs: NDArray[Any]) -> None:
        for name, values in zip(names, slabs, strict=True):
            write(name, rows, values)

    with checkpoint.writing(path, description, layouts, device.on_root) as write:
        for name, model in models.items():
            names = [f"{name}/{key}" for key in model.arrays]
            model.device.save(list(model.arrays.values()), partial(store, names))

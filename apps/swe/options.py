"""The command line of the shallow-water run."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr

import emu
from apps.common.options import ReferenceOptions
from waferio.files import explaining
from waferio.run_folder import RUN_FILE, is_unfinished

MAX_EXTENT = 10**7
MAX_STOPS = 100_000
TALK_CORES = "128x128"

# The options that decide the values, and so cannot change when a run is resumed.
_PHYSICS = {
    *("nx", "ny", "dx", "dy", "dt", "form", "case"),
    *("format", "rounding", "seed", "flip", "upset"),
}


class Options(ReferenceOptions):
    """Run the shallow-water benchmark on an emulated machine.

    Unless a machine, grid or placement is given, 256 x 256 points run on 128 x 128 WSE-2 cores.
    """

    alternatives = (("case",), ("init",))

    nx: int = Field(256, ge=1, le=MAX_EXTENT, description="Points along x.")
    ny: int = Field(256, ge=1, le=MAX_EXTENT, description="Points along y.")
    dx: float | None = Field(
        None, ge=1e-9, le=1e12, description="Spacing in metres. By default that of --init, or 1e5."
    )
    dy: float | None = Field(None, ge=1e-9, le=1e12, description="The same along y.")
    steps: int = Field(4000, ge=0, le=2**31 - 2, description="Time steps, counted from the start.")
    dt: float = Field(90.0, gt=0, description="The time step, in seconds.")
    form: Literal["classic", "scaled", "compensated"] | None = Field(
        None,
        description="As published; rescaled for narrow formats; or that, with residuals. "
        "By default classic in f64, and scaled in anything narrower.",
    )
    case: Literal["benchmark", "vortices"] | None = Field(
        None, description="benchmark (the default), or vortices, whose amplitude suits any grid."
    )
    init: Path | None = Field(None, description="Start from u, v and p in a netCDF file.")
    output_every: int = Field(
        0, ge=0, description="Steps between records. With 0, only the first and last state."
    )
    checkpoint_every: int = Field(
        0, ge=0, description="Steps between checkpoints. With 0, only the last state."
    )
    resume: bool | Path = Field(
        False,
        description="Go on with the run in DIR, or in --out, from its checkpoint.",
        json_schema_extra=emu.TRANSIENT,
    )

    _afresh: "Options | None" = PrivateAttr(None)

    @property
    def afresh(self) -> "Options | None":
        """The new run that --resumable --force asks for, if the folder's cannot go on."""
        return self._afresh

    @property
    def settled_form(self) -> str:
        """The form, once a device has completed the options."""
        assert self.form is not None
        return self.form

    def completed(self, *, is_f64: bool) -> Self:
        return self.model_copy(update={"form": self.form or ("classic" if is_f64 else "scaled")})

    def physics(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=_PHYSICS)

    def require_same_physics(self, earlier: Mapping[str, Any]) -> None:
        for name, value in self.physics().items():
            if value != earlier.get(name, value):
                raise emu.WaferbenchError(
                    f"The run in {self.out} has {name} = {earlier[name]}, so it cannot go on with "
                    f"{value}. Leave out --{name}, or start a new run."
                )


def parse(argv: list[str] | None = None) -> Options:
    options = Options.from_args(argv)
    if options.resume:
        options = _resumed(options, argv)
    elif options.resumable and options.out is not None:
        options = _gone_on(options, options.out, argv)
    return _with_defaults(options)


def _with_defaults(options: Options) -> Options:
    if options.init is not None and options.case is not None:
        raise emu.WaferbenchError("--case and --init both give the initial state. Leave out one.")
    for name in ("output_every", "checkpoint_every"):
        every = getattr(options, name)
        if every and options.steps // every > MAX_STOPS:
            raise emu.WaferbenchError(
                f"--{name.replace('_', '-')} {every} would stop {options.steps // every:,} times; "
                f"the limit is {MAX_STOPS:,}. Give a larger interval."
            )
    defaults: dict[str, Any] = {}
    if options.init is None and options.case is None:
        defaults["case"] = "benchmark"
    if not options.model_fields_set & {"machine", "nx", "ny", "init", "cores", "chips"}:
        defaults["cores"] = TALK_CORES
    return options.model_copy(update=defaults)


def _gone_on(given: Options, folder: Path, argv: list[str] | None) -> Options:
    """--resumable, by checkpoints and not by saved loops."""
    afresh = given.model_copy(update={"resumable": False})
    if not emu.Device("host").on_root(partial(is_unfinished, folder)):
        return afresh
    try:
        options = _resumed(given.model_copy(update={"force": False}), argv)
    except emu.WaferbenchError:
        if not given.force:
            raise
        return afresh
    options._afresh = _with_defaults(afresh) if given.force else None
    return options


def _resumed(given: Options, argv: list[str] | None) -> Options:
    """The folder's own options, under those that were given."""
    folder = given.resume if isinstance(given.resume, Path) else given.out
    if folder is None:
        raise emu.WaferbenchError("--resume needs the run's folder. Give --resume DIR.")
    if given.out is not None and given.out.resolve() != folder.resolve():
        raise emu.WaferbenchError(f"A resumed run stays in {folder}. Leave out --out {given.out}.")
    if given.force or given.estimate:
        flag = "--force" if given.force else "--estimate"
        raise emu.WaferbenchError(
            f"{flag} would replace the run that --resume needs. Leave out one."
        )
    run_file = folder / RUN_FILE
    earlier = Options.from_args([], defaults=run_file) if _is_file(run_file) else None
    if earlier is None or earlier.estimate:
        raise emu.WaferbenchError(
            f"{folder} holds no run to resume. Check the name, or leave out --resume."
        )
    options = Options.from_args(argv, defaults=run_file).model_copy(
        update={"out": folder, "resume": True, "resumable": False, "force": False}
    )
    options.require_same_physics(earlier.physics())
    if (options.init and options.init.resolve()) != (earlier.init and earlier.init.resolve()):
        raise emu.WaferbenchError(f"The run in {folder} had another start. Leave out --init.")
    if options.reference and not earlier.reference:
        raise emu.WaferbenchError(f"The run in {folder} has no reference. Leave out --reference.")
    return options


def _is_file(path: Path) -> bool:
    with explaining("read", path):
        return path.is_file()

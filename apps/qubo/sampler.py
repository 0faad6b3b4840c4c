"""A sampler for dimod, which only this module needs."""

from typing import Any

import dimod

import emu
from apps.qubo.options import Settings
from apps.qubo.solver import solve_terms
from waferio.quadratic.models import terms_of_model

_SETTINGS = [name for name in Settings.model_fields if name not in emu.Options.model_fields]


class BifurcationSampler(dimod.Sampler):  # type: ignore[misc]
    """The arguments are those of `emu.Device`. Each call of `sample` has a device of its own."""

    def __init__(self, machine: str = "host", **options: Any) -> None:
        if options.get("estimate"):
            raise emu.WaferbenchError("An estimate has no samples. Use apps.qubo.solve for one.")
        self._options: dict[str, Any] = {"machine": machine, **options}
        emu.Device(**self._options)  # So that a wrong option is refused now.

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in ("num_reads", "seed", *_SETTINGS)}

    @property
    def properties(self) -> dict[str, Any]:
        return dict(self._options)

    def sample(
        self, bqm: Any, num_reads: int | None = None, seed: int | None = None, **settings: Any
    ) -> Any:
        """`num_reads` is the number of agents. `info` has the emulated time and energy."""
        settings = self.remove_unknown_kwargs(**settings)
        if not bqm.num_variables:
            return dimod.SampleSet.from_samples_bqm([], bqm)
        if num_reads is not None:
            settings["agents"] = num_reads
        terms, labels = terms_of_model(bqm), list(bqm.variables)
        device = emu.Device(**(self._options if seed is None else {**self._options, "seed": seed}))
        solution = solve_terms(device, terms, settings)
        assert solution is not None
        samples = 2 * solution.samples - 1 if terms.kind == "ising" else solution.samples
        report = device.report()
        info = {name: getattr(report, name) for name in ("machine", "cycles", "seconds", "joules")}
        info["stopped_by"] = solution.stopped_by
        return dimod.SampleSet.from_samples_bqm((samples, labels), bqm, info=info)

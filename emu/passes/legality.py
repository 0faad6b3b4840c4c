"""What a machine or a profile cannot take. It is asked at once, while the user's line is known."""

from emu.ir.composites import EmulatedMatmul
from emu.ir.statement import Statement
from emu.passes import multiword, stencils
from emu.passes.emulated_products import method_of, require_count
from emu.passes.rewriting import Target
from precision.formats import F32X2
from precision.kernel.double_single import has_pairs
from waferio.errors import WaferbenchError

_CANNOT_PROFILE = (
    "A profile cannot follow {}, which computes its own rounding errors on purpose. Leave out "
    "--profile, or profile a plain format and method."
)


def require_legal(statement: Statement, target: Target) -> None:
    if isinstance(statement, EmulatedMatmul):
        if target.profiles:
            raise WaferbenchError(_CANNOT_PROFILE.format(statement.choices.method))
        method_of(statement, target)
        if not statement.is_surveyed:
            require_count(statement, target)
    multiword.require_f64_unused(statement, target)
    if target.profiles:
        _require_profilable(statement, target)


def _require_profilable(statement: Statement, target: Target) -> None:
    variables, graph = (*statement.reads, *statement.writes), statement.kernel
    has_words = any(v.format == F32X2 or multiword.is_emulated_f64(v, target) for v in variables)
    if has_words or (graph and has_pairs(graph)):
        raise WaferbenchError(_CANNOT_PROFILE.format("f32x2"))
    if graph and stencils.mapped(graph, target) is not graph:
        raise WaferbenchError(
            f"A profile cannot follow kernel {graph.name} onto the matrix engine, which does "
            "all its lines at once. Leave out --profile or linear_stencils=matrix."
        )

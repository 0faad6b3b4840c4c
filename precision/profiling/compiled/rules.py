"""A policy in the form that a program's runtime reads when it starts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from llvmlite import ir
from llvmlite.binding import parse_assembly

from precision.formats import F32, F32X2, F64, Arithmetic, FloatFormat, Rounding, float_format
from precision.policy import Policy, Scope, Setting
from precision.profiling.compiled import toolchain
from precision.profiling.compiled.tables import FunctionTable
from precision.profiling.compiled.toolchain import Language
from precision.simd.arithmetic import Unit
from precision.simd.vector import DOUBLE, POINTER, Emitter, Vector
from waferio.errors import WaferbenchError

_MODES = list(Rounding)
_ROUTINES = ("add", "subtract", "multiply", "divide", "sqrt", "convert")  # In runtime.h's order.
_OUTERMOST = Setting(F64, Rounding.NEAREST_EVEN)


@dataclass(frozen=True)
class Rules:
    """`formats` are numbered by their places. Those in `general` need the kernels' own routines."""

    formats: list[FloatFormat]
    general: list[Arithmetic]
    text: str

    @classmethod
    def of(cls, policy: Policy, tables: Iterable[FunctionTable]) -> "Rules":
        if F32X2 in policy.formats:
            raise WaferbenchError("Compiled code cannot be profiled in f32x2. Try e8m47.")
        named = [F64, *sorted(policy.formats, key=lambda format: format.name)]
        formats = list(dict.fromkeys([*named, *map(as_single, named)]))
        policy, modes = Policy(**policy.content()), {Rounding.NEAREST_EVEN}  # None is used yet.

        def words(setting: Setting) -> str:
            modes.add(setting.rounding or Rounding.NEAREST_EVEN)
            parts = zip((formats, _MODES, formats), setting, strict=True)
            return " ".join(str(known.index(own) if own else -1) for known, own in parts)  # type: ignore[attr-defined]

        lines = [f"{len(formats)}"]
        lines += (
            f"{x.exponent_bits} {x.fraction_bits} {formats.index(as_single(x))}" for x in formats
        )
        lines.append(words(policy.default.within(_OUTERMOST)))
        settings = {table.key: list(_settings(policy, table)) for table in tables}
        ruled = {key: own for key, own in settings.items() if any(map(any, own))}
        lines.append(f"{len(ruled)}")
        for key, (own, *by_line) in ruled.items():
            lines.append(" ".join([f"{key} {words(own)} {len(by_line)}", *map(words, by_line)]))
        regions = policy.content().get("regions", {})
        lines.append(f"{len(regions)}")
        lines += (f"{words(policy.setting(Scope('region', name)))} {name}" for name in regions)
        every = (Arithmetic(*pair) for pair in product(formats, sorted(modes)))
        return cls(formats, [own for own in every if not _is_quick(own)], "\n".join(lines))

    def write(self, folder: Path, has_shadows: bool, seed: int, most_seconds: int) -> None:
        """A process is stopped after `most_seconds` of processor time, unless that is 0."""
        heading = f"{int(has_shadows)} {int(bool(self.general))} {seed % 2**63} {most_seconds}"
        (folder / "rules").write_text(f"{heading}\n{self.text}\n")
        if self.general:
            (folder / "routines.o").write_bytes(self._routines())
            toolchain.run(
                Language.C, ["-shared", "-lm", folder / "routines.o", "-o", folder / "routines.so"]
            )

    def _routines(self) -> bytes:
        module = ir.Module()
        for arithmetic in self.general:
            name = f"{self.formats.index(arithmetic.format)}_{_MODES.index(arithmetic.rounding)}"
            routines = [_routine(module, arithmetic, own, f"{own}_{name}") for own in _ROUTINES]
            kind = ir.ArrayType(routines[0].type, len(routines))
            ir.GlobalVariable(module, kind, f"routines_{name}").initializer = kind(routines)
        code: bytes = toolchain.target_machine().emit_object(parse_assembly(str(module)))
        return code


def as_single(format: FloatFormat) -> FloatFormat:
    """What a format becomes for variables of type float, which cannot hold more than f32."""
    if F32.contains(format):
        return format
    exponent, fraction = min(format.exponent_bits, 8), min(format.fraction_bits, 23)
    return float_format(f"e{exponent}m{fraction}")


def _settings(policy: Policy, table: FunctionTable) -> Iterator[Setting]:
    """A function's own, and then each of its lines'."""
    yield policy.setting(Scope("function", table.name)).within(policy.of_file(table.file))
    yield from (policy.of_line(*place) for place in table.lines)


def _is_quick(arithmetic: Arithmetic) -> bool:
    """Whether computing in f64 and then rounding to nearest is right (Figueroa, 1995)."""
    format = arithmetic.format
    has_room = format == F64 or 2 * format.precision + 2 <= F64.precision
    return arithmetic.rounding is Rounding.NEAREST_EVEN and format.has_infinity and has_room


def _routine(module: ir.Module, arithmetic: Arithmetic, operation: str, name: str) -> ir.Function:
    """As `Routine` in runtime.h."""
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER, POINTER, DOUBLE]), name)
    emitter = Emitter(builder := ir.IRBuilder(function.append_basic_block()), 2, has_f16=False)
    *addresses, chance = function.args
    operands = [emitter.load(address, F64.carrier) for address in addresses]
    unit = Unit(arithmetic, emitter.splat(chance) if arithmetic.rounding == "stochastic" else None)
    count = 1 if operation in ("sqrt", "convert") else 2
    result: Vector = getattr(unit, operation)(*operands[:count])
    emitter.store(result.to(DOUBLE), addresses[0])
    builder.ret_void()
    return function

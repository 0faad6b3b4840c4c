"""The blocks that hold each live variable on this rank."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from precision.formats import Format
from precision.kernel.block import Block
from precision.kernel.graph import HERE, Triple, triple


class Memory:
    """A pool of reference-counted blocks. Variables may share one, and a free one is reused."""

    def __init__(self, ranks: Decomposition) -> None:
        self.ranks = ranks
        self.blocks: dict[Variable, Block] = {}
        self._references: Counter[Block] = Counter()
        self._free: dict[tuple[Triple, Format], list[Block]] = defaultdict(list)
        self._pads: dict[Triple, Triple] = {}

    def require_pad(self, grid: Triple, radius: Triple) -> bool:
        """Give all blocks of this grid at least `radius` ghosts. True if that moved any."""
        pad = triple(map(max, self._pads.get(grid, HERE), radius))
        if pad == self._pads.get(grid, HERE):
            return False
        self._pads[grid] = pad
        self._free.clear()
        replaced: dict[int, Block] = {}
        for variable in [live for live in self.blocks if live.grid == grid]:
            old = self.blocks.pop(variable)
            self._references.pop(old, None)
            if old.serial not in replaced:
                replaced[old.serial] = Block(old.shape, old.dtype, pad)
                replaced[old.serial].values[...] = old.values
            self.bind(variable, replaced[old.serial])
        return True

    def allocate(self, variable: Variable) -> Block:
        if free := self._free[variable.grid, variable.format]:
            # The oldest, so that a loop's passes meet the same blocks, and reuse their bindings.
            free.remove(block := min(free, key=lambda spare: spare.serial))
        else:
            shape = self.ranks.region(variable.grid).shape
            block = Block(shape, variable.format.carrier, self._pads.get(variable.grid, HERE))
        self.bind(variable, block)
        return block

    def copy_from(self, other: "Memory", variables: Iterable[Variable]) -> None:
        for variable in dict.fromkeys(variables):
            self.allocate(variable).values[...] = other.blocks[variable].values

    def bind(self, variable: Variable, block: Block) -> None:
        self.blocks[variable] = block
        self._references[block] += 1

    def is_sole_holder(self, variable: Variable) -> bool:
        return self._references[self.blocks[variable]] == 1

    def release(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            block = self.blocks.pop(variable, None)
            if block is not None:
                self._references[block] -= 1
                if not self._references[block]:
                    del self._references[block]
                    self._free[variable.grid, variable.format].append(block)

    def hand_over(
        self, sources: Iterable[Variable], targets: Iterable[Variable], ending: Iterable[Variable]
    ) -> None:
        """Make each target hold its source's block, all at once, and release `ending`."""
        blocks = [self.blocks[source] for source in sources]
        for block in blocks:
            self._references[block] += 1
        self.release(ending)
        self.blocks.update(zip(targets, blocks, strict=True))

    def forget_spare(self, grids: set[Triple]) -> bool:
        """Drop the free blocks, except those of `grids`. True if there were any."""
        unwanted = [key for key in self._free if key[0] not in grids]
        freed = [block for key in unwanted for block in self._free.pop(key)]
        return bool(freed)

"""Small layouts for hand-written Tensix kernels, and a check of the line that a message names."""

import linecache
import re
from contextlib import contextmanager

import numpy as np
import pytest

import emu


def source_of(place):
    file, line = re.match(r"\s*(.*?\.py):(\d+)", place).groups()
    return linecache.getline(file, int(line)).strip()


@contextmanager
def refused(message, kind=emu.WaferbenchError):
    """The message must start with a line that ends in `# here`."""
    with pytest.raises(kind, match=message) as caught:
        yield
    assert source_of(str(caught.value)).endswith("# here"), caught.value


class Rig:
    """A column of `count` tiles in `a`, room for as many in `c`, and two circular buffers."""

    def __init__(self, cores=(1, 1), count=4, pages=2, format="f32", **options):
        self.device = emu.Device(options.pop("machine", "blackhole"), **options)
        self.layout = layout = self.device.layout(cores)
        self.count, self.launch = count, layout.launch
        self.a, self.c = (layout.dram(name, (32 * count, 32), format) for name in "ac")
        self.inputs = layout.circular_buffer("inputs", pages, format)
        self.outputs = layout.circular_buffer("outputs", pages, format)
        self.ready, self.sent = layout.semaphore("ready"), layout.semaphore("sent")
        self.values = np.random.default_rng(0).standard_normal(self.a.shape).astype(np.float32)
        layout.load(self.a, self.values)

    def fetch(self, core, number=0):
        page = core.reserve_back(self.inputs)
        core.read(self.a[number, 0], page)
        core.read_barrier()
        return page

    def reader(self, core):
        for number in range(self.count):
            self.fetch(core, number)
            core.push_back(self.inputs)

    def store(self, core, buffer, number=0):
        core.write(core.wait_front(buffer), self.c[number, 0])
        core.write_barrier()
        core.pop_front(buffer)

    def writer(self, core):
        for number in range(self.count):
            self.store(core, self.outputs, number)

    def through(self, work, format="f32"):
        """Each tile goes through `work(core, page, registers)`, which leaves it in register 0."""

        def compute(core):
            for _ in range(self.count):
                with core.acquire_registers(format) as registers:
                    work(core, core.wait_front(self.inputs), registers)
                    core.pack_tile(registers[0], core.reserve_back(self.outputs))
                core.pop_front(self.inputs)
                core.push_back(self.outputs)

        self.cycles = self.launch(reader=self.reader, compute=compute, writer=self.writer)
        return self.layout.read(self.c)


def copy(core, page, registers):
    core.copy_tile(page, registers[0])

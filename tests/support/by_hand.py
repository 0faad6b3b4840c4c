"""Small layouts, and a check that a message points at the test's own line."""

import linecache
import re
from contextlib import contextmanager

import pytest

import emu
from support import ROOT


@contextmanager
def reported(message, kind=emu.WaferbenchError):
    """The message must first point at a line that ends in `# here`."""
    with pytest.raises(kind, match=message) as caught:
        yield
    name, line = re.findall(r"(test_\w+\.py):(\d+)", str(caught.value))[0]
    source = linecache.getline(str(ROOT / "tests/targets/wafer" / name), int(line))
    assert source.endswith("# here\n"), caught.value


def two_way(device=None, **options):
    layout = (device or emu.Device(**options)).layout((2, 1))
    right, left = layout.colour("right"), layout.colour("left")
    layout.route(right, "ramp", "east", at=(0, 0))
    layout.route(right, "west", "ramp", at=(1, 0))
    layout.route(left, "ramp", "west", at=(1, 0))
    layout.route(left, "east", "ramp", at=(0, 0))
    return layout, (right, left), (layout.program(at=(0, 0)), layout.program(at=(1, 0)))

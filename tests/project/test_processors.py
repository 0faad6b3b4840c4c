import json
import platform

import pytest

from precision.simd.jit import host_target
from support.processes import SCRIPTS, launch

OTHERS = [["x86-64"], ["x86-64-v2", "avx", "avx2", "fma"]]


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the others are x86 processors")
def test_compiled_paths_give_the_same_bits_without_avx512_or_f16c():
    def digests(*processor):
        return json.loads(launch(SCRIPTS / "other_processor.py", *processor).stdout)

    own = digests()
    assert len(set(own.values())) == len(own)
    for name, *features in OTHERS:
        if all(f"+{each}," in f"{host_target().features}," for each in features):
            assert digests(name, *features) == own

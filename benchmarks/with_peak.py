"""Run a module, and leave this process's peak resident memory, in KiB, in a file of its own."""

import os
import re
import runpy
import sys
from pathlib import Path

del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
# getrusage would not do: its peak is inherited from the parent process.
peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
Path(f"peak-{os.getpid()}").write_text(peak)

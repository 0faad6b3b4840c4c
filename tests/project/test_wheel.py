import json
import subprocess
import sys
import zipfile
from pathlib import Path

from support import ROOT
from support.processes import launch


def test_the_wheel_holds_all_that_the_main_job_needs():
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()]
    subprocess.run(build, cwd=ROOT, check=True, timeout=120)
    (wheel,) = Path().glob("waferbench-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall("site")
    site = {"PYTHONPATH": str(Path("site").absolute())}

    where = "import apps, emu, precision, waferio as w; print(apps, emu, precision, w)"
    assert launch("-c", where, environment=site).stdout.count(site["PYTHONPATH"]) == 4
    assert Path("site/apps/validation/published.csv").exists()
    done = launch("-m", "apps.swe", "--steps", "10", "--json", ranks=2, environment=site)
    assert json.loads(done.stdout)["cores"] == [128, 128]

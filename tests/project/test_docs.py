"""The manual's Python blocks and `sh` blocks run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from emu.compile import OPTIMISATIONS, PASSES
from support import ROOT
from support.processes import TIMEOUT_SECONDS

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}
BLOCKS = [
    pytest.param(
        language,
        code,
        id=f"{page.stem}-{number}",
        marks=[] if page.stem == "README" else pytest.mark.slow,
    )
    for page in PAGES
    for number, (language, code) in enumerate(
        re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    )
]


@pytest.mark.parametrize(("language", "code"), BLOCKS)
def test_block_runs(language, code):
    Path("examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [*RUNNERS[language], code],
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        env={**os.environ, "PATH": path, "MPIEXEC_TIMEOUT": str(TIMEOUT_SECONDS - 10)},
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?://)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_architecture_page_quotes_real_dumps():
    page = (ROOT / "docs" / "architecture.md").read_text()
    test_block_runs("sh", re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1])
    dumps = "".join(file.read_text() for file in Path("run/stages").iterdir())
    quotes = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert quotes and [quote for quote in quotes if quote not in dumps] == []
    assert all(f"| `{transform.__name__}` |" in page for transform in (*PASSES, *OPTIMISATIONS))

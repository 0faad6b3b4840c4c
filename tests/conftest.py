import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from waferio.errors import WaferbenchError

pytest.register_assert_rewrite("support")

_OPEN_MPI = Path(sys.prefix, "openmpi")

# Seeded and quick. For a longer search: pytest --hypothesis-profile thorough
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1500)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--require-slurm", action="store_true", help="Fail, where Slurm is missing.")
    parser.addoption("--require-open-mpi", action="store_true", help="The same, for Open MPI.")
    parser.addoption("--require-compilers", action="store_true", help="And for clang and flang.")


@pytest.fixture(scope="session")
def compilers(request):
    from precision.profiling.compiled import toolchain

    try:
        return {language.name: toolchain.compiler(language) for language in toolchain.Language}
    except WaferbenchError as missing:
        stop = pytest.fail if request.config.getoption("--require-compilers") else pytest.skip
        stop(str(missing))


@pytest.fixture
def open_mpi(request):
    """The environment variables under which Python and mpirun are Open MPI's."""
    library = _OPEN_MPI / "lib" / "libmpi.so.40"
    if not library.exists():
        stop = pytest.fail if request.config.getoption("--require-open-mpi") else pytest.skip
        stop("Open MPI is not installed; make open-mpi installs it")
    return {
        "MPI4PY_LIBMPI": str(library),
        "PATH": f"{_OPEN_MPI / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }


@pytest.fixture
def all_cores(monkeypatch):
    """Small transforms and products use every core that they are given, though fewer are faster."""
    monkeypatch.setattr("emu.runtime.planner.fastest_part", lambda plan, costs, given, time: given)


@pytest.fixture(autouse=True)
def _distributed_algorithms_on_all_cores(request):
    """The tests of these folders choose their cores to reach the algorithms' messages."""
    folders = request.path.relative_to(Path(__file__).parent).parts
    if folders[0] in ("passes", "plan", "targets", "optimiser"):
        request.getfixturevalue("all_cores")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _without_exit_handlers(monkeypatch):
    """A run that a test left unfinished would be finished, or fail again, when pytest exits."""
    monkeypatch.setattr("emu.api.device.at_successful_exit", lambda finish: None)

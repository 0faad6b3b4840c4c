import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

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


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _without_exit_handlers(monkeypatch):
    """A run that a test left unfinished would be finished, or fail again, when pytest exits."""
    monkeypatch.setattr("emu.device.at_successful_exit", lambda finish: None)

"""Hosts with too little memory, a full disk or an ASCII locale, and the lock of a folder."""

import errno
import fcntl
import importlib
import json
import os
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest

import emu
from apps.swe import options as swe_options
from apps.swe.run import run as swe_run
from precision.numba_cache import cached_njit
from support.processes import launch
from waferio import run_folder

ASCII = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.fixture
def unread(monkeypatch):
    """huge.h5 declares 10^12 points, and reading any of them fails the test."""
    with h5py.File("huge.h5", "w") as file:
        file.create_dataset("a", (10**6, 10**6), "f8", chunks=(100, 100))
    monkeypatch.setattr("waferio.array_files.ArrayFile.read", lambda *_: pytest.fail("It is read."))


@pytest.mark.parametrize(
    ("where", "refusal"),
    [
        ({}, emu.DoesNotFitError),
        ({"estimate": True}, emu.DoesNotFitError),
        ({"machine": "host"}, MemoryError),
    ],
)
@pytest.mark.parametrize(
    ("app", "inputs"),
    [
        ("stencil", {"input": ["huge.h5"]}),
        ("fft", {"input": "huge.h5", "format": "f16"}),
        ("gemm", {"a": "huge.h5", "b": "huge.h5"}),
    ],
)
def test_what_does_not_fit_is_refused_unread(unread, app, inputs, where, refusal):
    options = importlib.import_module(f"apps.{app}.options").Options(**inputs, **where)
    with pytest.raises(refusal):
        importlib.import_module(f"apps.{app}.run").run(options)
    assert not Path("runs").exists()


@pytest.mark.parametrize("flags", [[], ["--estimate"], ["--machine", "host"]])
def test_an_initial_state_that_does_not_fit_is_refused_unread(flags):
    with netCDF4.Dataset("huge.nc", "w") as file:
        dimensions = [file.createDimension(name, 10**6) for name in "yx"]
        for name in "uvp":
            file.createVariable(name, "f4", dimensions, chunksizes=(100, 100))
    with pytest.raises((emu.DoesNotFitError, MemoryError)):
        swe_run(swe_options.Options.from_args(["--init", "huge.nc", *flags]))


def test_a_covariance_beyond_the_hosts_memory_is_refused_unread():
    np.lib.format.open_memmap("wide.npy", "w+", "f4", (2**14, 2**18))  # A hole, on the disk.
    done = launch("-m", "apps.xtx", "wide.npy", "--machine", "host", status=2)
    assert "does not fit" in done.stderr and len(done.stderr.splitlines()) == 1


def test_only_a_stencil_needs_room_for_two_arrays(monkeypatch):
    monkeypatch.setattr("emu.api.preflight._node_memory", lambda: 12 * 1000**2)
    host, shape = emu.Device("host"), (1000, 1000)
    doubled, shifted = emu.kernel(lambda a: a + a), emu.kernel(lambda a: a + a[1, 0])
    emu.require_fit(host, lambda trial: doubled(trial.zeros(shape)))
    with pytest.raises(MemoryError, match="at least 16 MB, and there are 12 MB"):
        emu.require_fit(host, lambda trial: shifted(trial.zeros(shape)))


def test_a_full_disk_under_numbas_cache_neither_stops_a_run_nor_leaves_old_code(
    monkeypatch, capsys
):
    def load(source):
        if Path("edited.py").read_text() != source:
            Path("edited.py").write_text(source)
        names = {"__name__": "__main__"}
        exec(compile(source, str(Path("edited.py").absolute()), "exec"), names)
        return cached_njit(names["answer"])

    def fill_up(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    Path("edited.py").touch()
    assert load("def answer(): return 1")() == 1
    with monkeypatch.context() as full:
        full.setattr("numba.core.caching.IndexDataCacheFile._save_data", fill_up)
        assert load("def answer(): return 22")() == 22
    assert "No space left on device" in capsys.readouterr().err
    assert load("def answer(): return 22")() == 22


def test_a_cache_without_a_folder_is_a_note(monkeypatch, capsys):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", "")
    homeless = eval("lambda: 7")  # It has no file for Numba to keep its code beside.
    assert cached_njit(homeless)() == 7
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_a_run_in_an_ascii_locale():
    np.save("données.npy", np.ones((8, 8)))
    first = launch("-m", "apps.fft", "--input", "données.npy", "--out", "é", environment=ASCII)
    assert "µs" in first.stdout and "données.npy" in first.stdout
    again = launch("-m", "apps.fft", "--config", "é/run.toml", "--json", environment=ASCII)
    assert json.loads(again.stdout)["result"]["input"].endswith("données.npy")


def test_a_users_script_prints_its_report_in_an_ascii_locale():
    script = "import emu; d = emu.Device(); d.zeros((8, 8)).gather(); print(d.report())"
    assert "µ" in launch("-c", script, environment=ASCII).stdout


def test_a_folders_lock_is_on_a_file_that_is_open_for_writing(monkeypatch):
    """NFS passes on no other lock to the server."""
    monkeypatch.setattr(run_folder, "_LOCK_PATIENCE_SECONDS", 0.05)
    lock = run_folder.claim(Path("run"))
    assert Path(f"/proc/self/fd/{lock}").is_file()
    assert fcntl.fcntl(lock, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDWR
    run_folder.clear(Path("run"), keep_progress=False)
    with pytest.raises(emu.WaferbenchError, match="Another run"):
        run_folder.claim(Path("run"))
    os.close(lock)
    os.close(run_folder.claim(Path("run")))

import atexit
import os
import sqlite3
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest

from support.processes import launch
from waferio.errors import WaferbenchError
from waferio.trial_files import diverted_writes

# Each changes the files of `_users_files`, and must leave in `seen` what it does undiverted.
SCRIPTS = {
    "text": "open('a.txt', 'w').write('new'); open('sub/b.txt', 'a').write('+')\n"
    "seen = Path('a.txt').read_text(), open(Path('sub/../sub/b.txt').absolute()).read()",
    "outside": "Path('../beside.txt').write_text('new'); seen = open('../beside.txt').read()",
    "link": "Path('link/b.txt').write_text('new'); seen = Path('sub/b.txt').read_text()",
    "numpy": "np.save('x.npy', [7.0]); np.savetxt('a.txt', [3]); np.ones(2).tofile('sub/b.txt')\n"
    "np.savez('z', a=[1]); seen = [*np.load('x.npy'), np.loadtxt('a.txt'), "
    "*np.fromfile('sub/b.txt'), *np.load('z.npz')['a']]",
    "memmap": "m = np.load('x.npy', mmap_mode='r+'); m[0] = 9; m.flush()\n"
    "seen = list(np.load('x.npy'))",
    "hdf5": "with h5py.File('x.h5', 'a') as f: f['new'] = 1\n"
    "with h5py.File(name='x.h5', mode='r+') as f: del f['old']\n"
    "with h5py.File('x.h5') as f: seen = list(f)",
    "external dataset": "with h5py.File('x.h5', 'w') as f:\n"
    "    f.create_dataset('x', data=[7.0], external=[('a.txt', 0, 8)])\n"
    "with h5py.File('x.h5') as f: seen = f['x'][0], np.fromfile('a.txt')[0]",
    "scandir": "Path('sub/new').touch()\n"
    "seen = [sorted((x.name, x.path, os.fspath(x), x.is_file()) for x in os.scandir(folder))\n"
    "    for folder in ('sub', b'sub', Path('link'))]",
    "netcdf": "with netCDF4.Dataset('x.nc', 'a') as f: f.new = 1\n"
    "with netCDF4.Dataset('x.nc') as f: seen = f.ncattrs()",
    "xarray": "import xarray; xarray.Dataset({'v': ('x', [4])}).to_netcdf('x.nc')\n"
    "seen = xarray.load_dataset('x.nc').v.item()",
    "pandas": "import pandas; pandas.DataFrame({'v': [4]}).to_csv('a.txt')\n"
    "seen = pandas.read_csv('a.txt').v.item()",
    "matplotlib": "from matplotlib.figure import Figure; Figure().savefig('a.txt', format='png')\n"
    "seen = Path('a.txt').read_bytes()[:4]",
    "matrix market": "from scipy import io; io.mmwrite('x.mtx', np.eye(2))\n"
    "seen = io.mmread('x.mtx').tolist()",
    "pytables": "import pandas, pytest; pytest.importorskip('tables')\n"
    "pandas.Series([4]).to_hdf('x.h5', key='v'); seen = pandas.read_hdf('x.h5', 'v').item()",
    "parquet": "import pandas, pytest; parquet = pytest.importorskip('pyarrow.parquet')\n"
    "pandas.DataFrame({'v': [4]}).to_parquet('a.txt')\n"
    "parquet.write_table(parquet.read_table('a.txt'), 'x.npy')\n"
    "seen = pandas.read_parquet('x.npy').v.item()",
    "feather": "import pandas, pytest; pytest.importorskip('pyarrow')\n"
    "pandas.DataFrame({'v': [4]}).to_feather('a.txt')\n"
    "seen = pandas.read_feather('a.txt').v.item()",
    "sqlite": "with sqlite3.connect('x.db') as db: db.execute('insert into t values (2)')\n"
    "seen = db.execute('select * from t').fetchall(); db.close()",
    "folders": "os.makedirs('sub/c/d'); Path('sub/c/d/e').touch(); os.remove('sub/b.txt')\n"
    "seen = sorted(map(str, Path().rglob('*'))), sorted(glob.glob('sub/**', recursive=True))",
    "remade": "shutil.rmtree('sub'); os.mkdir('sub'); os.chdir('sub'); open('n', 'x').close()\n"
    "seen = os.listdir(), os.path.exists('b.txt'), open('../a.txt').read()",
    "renames": "os.rename('sub', 'old'); open('old/b.txt', 'a').write('+')\n"
    "os.replace('a.txt', 'x.npy'); shutil.copytree('old', 'copy'); shutil.move('x.h5', 'copy')\n"
    "seen = [open(x).read() for x in ('copy/b.txt', 'x.npy')], sorted(os.listdir())",
    "temporary": "with tempfile.NamedTemporaryFile('w', dir='.', delete=False) as f: f.write('t')\n"
    "os.replace(f.name, 'a.txt'); tempfile.NamedTemporaryFile().close()\n"
    "with tempfile.TemporaryDirectory() as d: shutil.copy('a.txt', d); seen = os.listdir(d)",
    "archive": "import gzip, tarfile; gzip.open('a.txt', 'wb').close()\n"
    "with tarfile.open('x.npy', 'w') as f: f.add('a.txt')\n"
    "with tarfile.open('x.npy') as f: seen = f.getnames()",
    "mistakes": "seen = []\n"
    "for f, *a in [(open, 'no/a', 'w'), (open, 'a.txt', 'x'), (os.remove, 'no'), "
    "(os.rmdir, 'sub'), (os.mkdir, 'sub'), (open, 'sub', 'w'), (os.rename, 'a.txt', 'sub')]:\n"
    "    try: f(*a)\n    except OSError as error: seen.append(error.errno)\n"
    "open('/dev/null', 'w').write('x'); seen.append(open('a.txt').read()); os.remove('a.txt')",
}
IMPORTS = "import glob, os, shutil, sqlite3, tempfile, h5py, netCDF4, numpy as np\n"


@pytest.fixture(autouse=True)
def _users_files(tmp_path):
    Path("beside.txt").write_text("beside")
    Path("work/sub").mkdir(parents=True)
    os.chdir("work")
    Path("link").symlink_to("sub")
    for name in ("a.txt", "sub/b.txt", "x.mtx"):
        Path(name).write_text(name)
    np.save("x.npy", [1.0, 2.0])
    with h5py.File("x.h5", "w") as file:
        file["old"] = file["other"] = 0
    with h5py.File("index.h5", "w") as file:
        file["l"] = h5py.ExternalLink("x.h5", "/")
    with netCDF4.Dataset("x.nc", "w") as file:
        file.old = 0
    database = sqlite3.connect("x.db")
    database.executescript("create table t (v); insert into t values (1)")
    database.close()


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def seen_by(script):
    names = {"Path": Path}
    exec(IMPORTS + script, names)
    return names["seen"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("name", SCRIPTS)
def test_a_trial_sees_what_a_real_run_does_and_changes_nothing(name, tmp_path):
    before, trials = contents(tmp_path), []
    for _ in range(2):
        with diverted_writes() as overlay:
            trials.append(seen_by(SCRIPTS[name]))
        assert contents(tmp_path) == before and not overlay.folder.exists()
    assert trials == [seen_by(SCRIPTS[name])] * 2
    assert contents(tmp_path) != before


@pytest.mark.parametrize(
    "script",
    [
        "os.system('echo new > a.txt')",
        "import subprocess; subprocess.run(['rm', 'a.txt'])",
        "import io; io.FileIO('a.txt', 'w')",
        "os.link('a.txt', 'b.txt')",
        "f = h5py.File('n.h5', 'w'); f['l'] = h5py.ExternalLink('x.h5', '/'); f['l/new'] = 1",
        "h5py.VirtualSource('x.h5', 'old', ())",
        "h5py.File('index.h5', 'r+')['l/new'] = 1",
        "import multiprocessing as m; m.get_context('spawn').Process(target=print).start()",
    ],
)
def test_what_cannot_be_diverted_is_stopped(script, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(WaferbenchError, match="cannot keep away"), diverted_writes():
        seen_by(script)
    assert contents(tmp_path) == before


def test_exit_handlers_run_within_the_trial(tmp_path):
    with diverted_writes(into=tmp_path / "kept"):
        atexit.register(Path("a.txt").write_text, "late")
    assert (Path("a.txt").read_text(), (tmp_path / "kept/a.txt").read_text()) == ("a.txt", "late")


def test_files_are_kept_on_request_and_inputs_are_not_copied(tmp_path):
    with diverted_writes(into=tmp_path / "kept"):
        np.save("sub/y.npy", np.load("x.npy", mmap_mode="r"))
    assert [path for path, data in contents(tmp_path / "kept").items() if data] == [
        tmp_path / "kept/sub/y.npy"
    ]


def test_ranks_see_each_others_files(tmp_path):
    Path("ranks.py").write_text("""
import numpy as np
from mpi4py import MPI
from waferio.trial_files import diverted_writes
ranks = MPI.COMM_WORLD
for trial in range(2):
    with diverted_writes():
        from netCDF4 import Dataset
        if ranks.rank == 0:
            assert np.load("x.npy").size == 2
            np.save("x.npy", [trial])
            Dataset("x.nc", "w").close()
        file = MPI.File.Open(ranks, "a.txt", MPI.MODE_WRONLY)
        file.Write_at(ranks.rank, b"!")
        file.Close()
        ranks.Barrier()
        assert np.load("x.npy") == [trial] and open("a.txt").read() == "!!txt"
""")
    before = contents(tmp_path)
    launch("ranks.py", ranks=2)
    assert contents(tmp_path) == before

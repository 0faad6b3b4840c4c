"""A real one-node Slurm, on loopback in a network namespace of its own."""

import copy
import os
import pty
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "unshare", "nsenter", "ip")
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"], "/usr/sbin"])
CONFIGURATION = """\
ClusterName=local
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
FirstJobId={first_job}
AuthInfo=socket={folder}/munge.sock,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES State=UP
"""


def why_missing():
    if lacking := [each for each in PROGRAMS if shutil.which(each, path=PATH) is None]:
        return f"{lacking[0]} is not installed; .ci/run installs Slurm"
    if os.geteuid() or subprocess.run(["unshare", "-n", "true"], capture_output=True).returncode:
        return "Slurm's test needs root, and a network namespace of its own"
    return None


def wait_until(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not come in time."
        time.sleep(0.2)


class Cluster:
    def __init__(self, folder, holder):
        self._prefix = ["nsenter", "--net", f"--target={holder}"]
        self._environment = {**os.environ, "PATH": PATH, "SLURM_CONF": f"{folder}/slurm.conf"}

    def start(self, *command, **options):
        return subprocess.Popen([*self._prefix, *command], env=self._environment, **options)

    def with_variables(self, variables):
        """The same cluster, for a user with these environment variables."""
        other = copy.copy(self)
        other._environment = self._environment | variables
        return other

    def type_in_shell(self, srun_options, line):
        """What an interactive shell from srun shows, when a line is typed at its terminal."""
        ours, theirs = pty.openpty()
        command = [
            "timeout",
            "--foreground",
            "120",
            "srun",
            *srun_options,
            "--pty",
            "bash",
            "--norc",
        ]
        with self.start(*command, stdin=theirs, stdout=theirs, stderr=theirs):
            os.close(theirs)
            os.write(ours, f"{line}; exit\n".encode())
            shown = b""
            with suppress(OSError):  # The end of a terminal's output.
                while piece := os.read(ours, 4096):
                    shown += piece
        os.close(ours)
        return shown.decode()

    def run(self, *command, status=0):
        done = subprocess.run(
            [*self._prefix, *map(str, command)],
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert status is None or done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def drain(self):
        wait_until(lambda: not self.run("squeue", "--noheader"))


@contextmanager
def cluster(folder):
    def kept(process):
        stack.callback(process.wait, 30)
        stack.callback(process.terminate)
        return process

    host = socket.gethostname().split(".")[0]
    # MPICH names its shared memory after the job, and a killed job leaves that behind.
    first_job = 1 + int.from_bytes(os.urandom(3))
    settings = CONFIGURATION.format(host=host, folder=folder, first_job=first_job)
    (folder / "slurm.conf").write_text(settings)
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o400)
    with ExitStack() as stack:
        # Slurm cannot resolve its own address with 127.0.0.1 alone.
        setup = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo up && exec sleep 3600"
        command = ["unshare", "--net", "sh", "-c", setup]
        holder = kept(subprocess.Popen(command, stdout=subprocess.PIPE, env={"PATH": PATH}))
        assert stack.enter_context(holder.stdout).readline() == b"up\n"
        slurm, log = Cluster(folder, holder.pid), stack.enter_context((folder / "log").open("w"))
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        munge = [f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()]
        kept(slurm.start("munged", "--foreground", "--force", *munge, stderr=log))
        wait_until((folder / "munge.sock").exists, 20)
        for daemon in ("slurmctld", "slurmd"):
            kept(slurm.start(daemon, "-D", stdout=log, stderr=log))
        wait_until(lambda: "idle\n" in slurm.run("sinfo", "-ho", "%T", status=None), 60)
        stack.callback(slurm.drain)
        stack.callback(slurm.run, "scancel", "--user=root")
        yield slurm

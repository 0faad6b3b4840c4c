"""On two ranks: messages of over 2 GiB, by the way that the argument names."""

import sys

import numpy as np

import emu
from emu.mpi.process import world
from emu.targets.host.halos import _messages

SIZE = 2**31 + 4096
MARKED = [0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, SIZE - 1]


def marked():
    """A message of zeros with a few marked bytes. Pages without a mark take no memory."""
    message = np.zeros(SIZE, np.uint8)
    message[MARKED] = range(1, len(MARKED) + 1)
    return message


def check(message):
    assert message.size == SIZE and np.count_nonzero(message) == len(MARKED)
    assert message[MARKED].tolist() == list(range(1, len(MARKED) + 1))


def device_gather():
    rows, columns = 2**14 + 1, 2**14
    numbered = emu.kernel(lambda zero: zero + emu.index(0) + emu.index(1) / columns)
    values = numbered(emu.Device("host").zeros((rows, columns))).gather()
    assert values.nbytes > 2**31
    for row in range(rows):
        assert np.array_equal(values[row], row + np.arange(columns) / columns)


def collectives():
    ranks = world()
    own = marked() if ranks.rank == 1 else None
    for deliver in (ranks.gather, ranks.everyones, lambda parcel: ranks.exchange([parcel, None])):
        received = deliver(own)
        if ranks.rank == 0:
            check(received[1])
        del received


def sends():
    ranks = world()
    if ranks.rank == 1:
        ranks.comm.send([marked()], 0)
        ranks.send(marked(), 0)
        for action in _messages(ranks, {0: [(marked(), False)]}, {}, []):
            action()
        return
    check(ranks.comm.recv(source=1)[0])
    layer = np.zeros(SIZE, np.uint8)
    ranks.receive(layer, 1)
    check(layer)
    layer[MARKED] = 0
    for action in _messages(ranks, {}, {1: [layer]}, []):
        action()
    check(layer)


{"gather": device_gather, "collectives": collectives, "sends": sends}[sys.argv[1]]()
world().on_root("end", lambda: print(world().mpi.get_vendor()[0]))

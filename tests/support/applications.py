"""Running an array application in this process, and the files that it reads and writes."""

import shlex
from importlib import import_module

import h5py
import numpy as np


def application(name, flags):
    """The summary."""
    options = import_module(f"apps.{name}.options").Options.from_args(shlex.split(flags))
    return import_module(f"apps.{name}.run").run(options)


def saved(folder, name="result"):
    with h5py.File(f"{folder}/result.h5") as file:
        return file[name][()]


def random_file(name, shape):
    values = np.random.default_rng(list(name.encode())).random(shape)
    np.save(name, values)
    return values

"""The formats that dimod reads: its JSON, and LP files."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from waferio.errors import WaferbenchError
from waferio.files import open_unpacked, parsing
from waferio.quadratic.terms import Kind, Terms
from waferio.readers.cells import decode


def terms_of_model(model: Any) -> Terms:
    """The terms of one of dimod's binary quadratic models."""
    labels, own = tuple(model.variables), np.arange(model.num_variables)
    linear, (heads, tails, biases), offset = model.to_numpy_vectors(labels)
    rows, columns = (np.concatenate([own, ends]).astype(np.int64) for ends in (heads, tails))
    weights = np.concatenate([linear, biases]).astype(np.float64)
    kind: Kind = "ising" if model.vartype.name == "SPIN" else "qubo"
    named = None if labels == tuple(range(len(own))) else labels
    return Terms(kind, len(own), rows, columns, weights, labels=named, offset=float(offset))


def read_model(path: Path, format: str, kind: Kind | None) -> Terms:
    try:
        import dimod
    except ModuleNotFoundError:
        raise WaferbenchError(f"{path} is read by dimod. Run: pip install dimod") from None
    with open_unpacked(path) as file, parsing(path):
        terms = (_read_lp if format == "lp" else _read_json)(dimod, path, decode(path, file.read()))
    if kind not in (None, terms.kind):
        raise WaferbenchError(f"{path} says that it is {terms.kind}. Leave out --kind {kind}.")
    return terms


def _read_json(dimod: Any, path: Path, text: str) -> Terms:
    saved = json.loads(text)
    size, ends = len(saved["linear_biases"]), saved["quadratic_head"] + saved["quadratic_tail"]
    if size != len(saved["variable_labels"]) or not set(ends).issubset(range(size)):
        raise ValueError("its labels, biases and indices disagree")  # dimod does not check them.
    return terms_of_model(dimod.BinaryQuadraticModel.from_serializable(saved))


def _read_lp(dimod: Any, path: Path, text: str) -> Terms:
    """dimod negates an objective that is maximised, and passes over SOS constraints."""
    try:
        model = dimod.lp.loads(text)
    except ValueError as error:
        form = "An LP file closes with End, and has its products in `+ [ ... ] / 2`"
        raise WaferbenchError(f"{path} is not LP that dimod reads: {error} {form}.") from None
    if constraints := [*model.constraints, *re.findall(r"(?im)^[ \t]*(sos)\s*$", text)]:
        raise WaferbenchError(
            f"{path} has the constraint {constraints[0]!r}, and a QUBO has none. Turn them into "
            "penalties with dimod.cqm_to_bqm, and save that as dimod's JSON."
        )
    for name in model.variables:
        bounds = model.lower_bound(name), model.upper_bound(name)
        if model.vartype(name) is dimod.REAL or bounds != (0, 1):
            raise WaferbenchError(
                f"{path}: the variable {name!r} is not free to be just 0 or 1. List it under "
                "Binary, with no other bounds."
            )
    binary, objective = dimod.BinaryQuadraticModel("BINARY"), model.objective
    binary.add_linear_from((name, objective.linear.get(name, 0)) for name in model.variables)
    for first, second, bias in objective.iter_quadratic():
        if first == second:
            binary.add_linear(first, bias)
        else:
            binary.add_quadratic(first, second, bias)
    binary.offset = objective.offset
    sense = re.search(r"(?im)^[ \t]*(min|max)(?:imi[sz]e|imum)?\b", text)
    maximize = bool(sense and sense[1].lower() == "max")
    return replace(terms_of_model(-binary if maximize else binary), maximize=maximize)

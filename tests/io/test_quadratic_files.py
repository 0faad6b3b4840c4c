"""QUBO, Ising, max-cut and portfolio files."""

import bz2
import gzip
import itertools
import json
import lzma
import os
import sys
from contextlib import suppress
from pathlib import Path

import dimod
import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from support import outside_data
from waferio.errors import WaferbenchError
from waferio.quadratic import matrices, read_portfolio, read_terms, reading

# -5a - 3b - 8c - 6d + 4ab + 8ac + 2bc + 10cd, whose minimum is -11 at 1001.
UPPER = np.array([[-5, 4, 8, 0], [0, -3, 2, 0], [0, 0, -8, 10], [0, 0, 0, -6.0]])
SYMMETRIC = (UPPER + UPPER.T) / 2
WHOLE = "0 0 -5\n1 1 -3\n2 2 -8\n3 3 -6\n0 1 4\n0 2 8\n1 2 2\n2 3 10\n"
HALVED = "1 1 -5\n2 2 -3\n3 3 -8\n4 4 -6\n2 1 2\n3 1 4\n3 2 1\n4 3 5\n"
MTX = "%%MatrixMarket matrix coordinate"
FILES = {
    "rudy": f"4 8\n{HALVED}",
    "orlib": f"1\n4 8\n{HALVED}",
    "qbsolv": f"comment\np qubo 0 4 4 4\nc terms\n{WHOLE}",
    "coo": f"# vartype=BINARY\n{WHOLE}",
    "mtx": f"{MTX} real symmetric\n% terms\n4 4 8\n{HALVED}",
    "matrix": "-5 4 8 0\n0 -3 2 0\n0 0 -8 10\n0 0 0 -6\n",
}
# A ring of four nodes, and the weights of its edges if the file has them.
GRAPHS = {
    "c ring\np edge 4 4\nn 1 9\ne 1 2\ne 2 3\ne 3 4\ne 4 1\n": (1, 1, 1, 1),
    "p col 4 4\ne 1 2 2\ne 2 3 1\ne 3 4 .5\ne 4 1 -1\n": (2, 1, 0.5, -1),
    "p edge 4 8\ne 1 2\ne 2 1\ne 2 3\ne 3 2\ne 3 4\ne 4 3\ne 4 1\ne 1 4\n": (1, 1, 1, 1),
    "p edge 4 4\ne 1 2\ne 2 1\ne 2 3\ne 3 2\ne 3 4\ne 4 3\ne 4 1\ne 1 4\n": (1, 1, 1, 1),
    "# Nodes: 4\n0\t1\n1\t2\n2\t3\n0\t3\n": (1, 1, 1, 1),
    "0 1 {'weight': 2}\n1 2 {}\n2 3 {'a': 1, 'weight': np.float64(0.5)}\n0 3 {}\n": (2, 1, 0.5, 1),
    "a b\nb c\nc d\nd a\n": (1, 1, 1, 1),
    "a b 2.0\nb c 1e-3\nc d 5\nd a 1\n": (2, 0.001, 5, 1),
    "source,target,weight\n1,2,2\n2,3,1\n3,4,5\n4,1,1\n": (2, 1, 5, 1),
    "Source,Target\nNew York,b\nb,c\nc,d\nd,New York\n": (1, 1, 1, 1),
    "source;target;weight\na;b;2,5\nb;c;1\nc;d;5\nd;a;1\n": (2.5, 1, 5, 1),
}
LP = "{}\n obj: 2 a - b + [ 4 a^2 + 6 a * b ] / 2 + 7\nSubject To\n{}Binary\n a b c\nEnd\n"
PORTFOLIO = "2\n.01 .5\n.02 .25\n1 1 1.0\n1 2 -.5\n2 2 1.0\n"


def saved(text):
    Path("f").write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path("f")


def read(text, **options):
    return read_terms(saved(text), **options)


def upper(terms):
    assert (terms.rows.dtype, terms.columns.dtype, terms.weights.dtype) == ("i8", "i8", "f8")
    matrix = np.zeros((terms.size, terms.size))
    np.add.at(matrix, tuple(np.sort([terms.rows, terms.columns], axis=0)), terms.weights)
    return matrix.tolist()


def minimum(terms):
    matrix = np.array(upper(terms))
    return min((x @ matrix @ x, x) for x in itertools.product((0, 1), repeat=terms.size))


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").upper(),
        lambda text: text.replace(" ", "\t").replace("\n", " \n\n").rstrip(),
        lambda text: text.replace(" ", ",").replace("#,", "# "),
        lambda text: text.replace(" ", ";").replace("#;", "# ").replace("\n", ";\n;;\n"),
        lambda text: "My problem, take two\n" + text.replace("-3", "\N{MINUS SIGN}30e-1"),
        lambda text: text.replace("-8", "-8,0").replace("\n", "\n# remark\n"),
    ],
)
def test_every_format_gives_the_same_problem_however_it_is_saved(format, change):
    terms = read(change(FILES[format]), kind="qubo")
    assert (terms.format, terms.maximize, terms.labels) == (format, format == "orlib", None)
    assert upper(terms) == UPPER.tolist()
    assert minimum(terms) == (-11, (1, 0, 0, 1))


def test_rudy_is_a_graph_with_its_isolated_nodes():
    terms = read("4 3\ni j w\n1 2 1.5 # heavy\n3 2 -1\n3 3 7\n")
    assert (terms.kind, terms.maximize, terms.size) == ("maxcut", True, 4)
    assert (terms.rows.tolist(), terms.columns.tolist()) == ([0, 2, 2], [1, 1, 2])
    assert terms.weights.tolist() == [1.5, -1, 7]
    assert (
        "i = j (1) count nothing. For a Biq Mac or MQLib QUBO, give --kind qubo" in terms.notes[-1]
    )
    assert upper(read("2 0\n\N{NO-BREAK SPACE}\f\n\x1a")) == [[0, 0], [0, 0]]
    assert read("Graph {A}\n9 1\nfrom to weight\n1 2 3").size == 9
    assert upper(read("2 1\n1 2 3", kind="ising")) == [[0, 3], [0, 0]]
    assert "(1 of them) were added up" in read("2 2\n1 2 3\n2 1 3").notes[0]


def test_orlib_has_several_problems():
    text = "2\n1 1\n1 1 3\n2 1\n1 2 4\n"
    assert upper(read(text)) == [[3]]
    assert "first of the file's 2 problems" in read(text).notes[0]
    second = read(text, problem=2)
    assert (upper(second), second.notes) == ([[0, 8], [0, 0]], ())
    assert upper(read(text, problem=2, kind="maxcut")) == [[0, 4], [0, 0]]


def test_coo_keeps_labels_repeats_and_small_numbers():
    terms = read("# vartype=SPIN\n70 5 1e-3\n5 70 1e-3\n9 9 -2\n")
    assert (terms.kind, terms.maximize, terms.labels) == ("ising", False, (5, 9, 70))
    assert upper(terms) == [[0, 0, 0.002], [0, -2, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        (FILES["qbsolv"], {}, "holds no sense"),
        (FILES["matrix"], {}, "Read as the Q of x'Qx"),
        (FILES["coo"], {"kind": "ising"}, "though the vartype line means qubo"),
        (WHOLE, {}, "no vartype line"),
        (f"4 4 8\n{HALVED}", {}, "could be a matrix's sizes"),
        (f"junk\np qubo 0 9 9 9\n{WHOLE}", {"format": "coo"}, "Left out lines 1, 2: titles"),
        (FILES["rudy"], {"kind": "qubo"}, "MQLib's need --maximize"),
        (FILES["mtx"], {}, "Left out line 2: titles or comments"),
    ],
)
def test_the_reading_that_was_taken_is_told(text, options, note):
    assert note in " ".join(read(text, **options).notes)


@pytest.mark.parametrize("store", [np.array, scipy.sparse.coo_array])
@pytest.mark.parametrize("matrix", [UPPER, SYMMETRIC])
def test_matrix_market_as_scipy_writes_it(store, matrix):
    scipy.io.mmwrite("q.mtx", store(matrix))
    assert upper(read_terms(Path("q.mtx"))) == UPPER.tolist()
    graph = read_terms(Path("q.mtx"), kind="maxcut")
    assert (upper(graph), graph.maximize) == (np.triu(matrix).tolist(), True)


@pytest.mark.parametrize("rest", ["symmetric\n2 2 1\n2 1", "general\n2 2 2\n2 1\n1 2"])
def test_a_pattern_is_a_graph(rest):
    terms = read(f"{MTX} pattern {rest}")
    assert (terms.kind, terms.maximize, upper(terms)) == ("maxcut", True, [[0, 1], [0, 0]])


@pytest.mark.parametrize("text", GRAPHS)
def test_graphs_give_each_edge_once(text):
    terms, (first, second, third, last) = read(text), GRAPHS[text]
    assert (terms.kind, terms.maximize) == ("maxcut", True)
    assert upper(terms) == [[0, first, 0, last], [0, 0, second, 0], [0, 0, 0, third], [0] * 4]


def test_an_edge_list_keeps_its_labels_and_takes_a_header():
    assert read("z c\nc a\n").labels == ("z", "c", "a")
    assert read("7 3\n3 9\n9 7\n").labels == (3, 7, 9)
    assert read("who,whom\na,b\nb,c", header="yes").labels == ("a", "b", "c")
    assert read("who,whom\na,b\nb,c", header="no").size == 5
    assert len(read("4 3\n1 2\n2 3\n3 4", header="yes").rows) == 3
    assert len(read("4 3\n1 2\n2 3\n1 4", header="no").rows) == 4
    assert upper(read("0 1 2.0\n1 2 1.0", kind="maxcut")) == [[0, 2, 0], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_compressed_text_of_every_kind(packer):
    model = json.dumps(dimod.BQM(UPPER, "BINARY").to_serializable())
    for text in [*FILES.values(), *GRAPHS, LP.format("Minimize", ""), model]:
        assert upper(read(packer.compress(text.encode()))) == upper(read(text))


def test_dimods_json_keeps_its_offset_and_labels():
    model = dimod.BQM({"a": 1e-3, (0, 1): -2, 5: 0}, {("a", 5): 3}, 7.5, "SPIN")
    saved = model.to_serializable()
    terms = read(json.dumps(saved))
    assert (terms.format, terms.kind, terms.offset) == ("json", "ising", 7.5)
    order = [terms.labels.index(label) for label in ("a", (0, 1), 5)]
    matrix = np.array(upper(terms))
    whole = (matrix + np.triu(matrix, 1).T)[np.ix_(order, order)]
    assert whole.tolist() == [[1e-3, 0, 3], [0, -2, 0], [3, 0, 0]]
    for damage in [{"quadratic_head": [-1]}, {"linear_biases": [1]}, {"quadratic_biases": []}]:
        with pytest.raises(WaferbenchError, match="damaged"):
            read(json.dumps(saved | damage))


@pytest.mark.parametrize("sense", ["Minimize", "Maximize", "\\ minimize this\nMAX"])
def test_an_lp_file_keeps_its_own_sense(sense):
    terms = read(LP.format(sense, ""))
    assert (terms.maximize, terms.offset, terms.labels) == (sense != "Minimize", 7, tuple("abc"))
    assert upper(terms) == [[4, 3, 0], [0, -1, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Binary", " few: a + b <= 1\nBinary", "the constraint 'few'"),
        ("End", "SOS\n s: S1:: a:1 b:2\nEnd", "the constraint 'SOS'"),
        (" a b c", " a b\nGeneral\n c", "the variable 'c' is not free to be just 0 or 1"),
        ("- b", "- d", "the variable 'd'"),
        ("Binary", "Bounds\n b = 1\nBinary", "the variable 'b'"),
        ("End", "", "closes with End"),
    ],
)
def test_an_lp_file_that_is_no_qubo_is_refused(old, new, message):
    with pytest.raises(WaferbenchError, match=message):
        read(LP.format("Minimize", "").replace(old, new))


def test_without_dimod_its_formats_say_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "dimod", None)
    with pytest.raises(WaferbenchError, match=r"^f is read by dimod. Run: pip install dimod$"):
        read(LP.format("Minimize", ""))


@pytest.mark.parametrize("name", ["q.mtx", "q.npz", "q.mat", "q.mat:Q"])
def test_a_sparse_matrix_stays_sparse(name):
    matrix = scipy.sparse.csc_array(([2.0, -3], ([5, 999_999], [7, 1])), (10**6, 10**6))
    scipy.io.mmwrite("q.mtx", matrix)
    scipy.sparse.save_npz("q.npz", matrix)
    scipy.io.savemat("q.mat", {"Q": matrix})
    terms = read_terms(Path(name))
    found = sorted(zip(terms.rows, terms.columns, terms.weights, strict=True))
    assert (terms.size, found) == (10**6, [(5, 7, 2), (999_999, 1, -3)])


def test_a_matrix_takes_a_choice_of_columns():
    terms = read("id,a,b\n7,1,-2\n8,0,3\n", skip_columns=["id"])
    assert upper(terms) == [[1, -2], [0, 3]] and "Left out column 'id'" in terms.notes[0]
    assert upper(read("0,1\n1,-2\n0,3\n", header="yes")) == [[1, -2], [0, 3]]


def test_dense_arrays():
    large = np.zeros((1100, 1100), np.int8)  # Two slabs.
    large[3, 1099] = large[1099, 3] = 100
    np.save("q.npy", large)
    terms = read_terms(Path("q.npy"))
    assert (terms.rows.tolist(), terms.columns.tolist()) == ([3, 1099], [1099, 3])
    assert read_terms(Path("q.npy"), kind="maxcut").weights.tolist() == [100]
    with h5py.File("q.h5", "w") as file:
        file["q"], file["complex"] = SYMMETRIC, 1j * UPPER
        file.create_dataset("huge", (10**6, 10**6), "f4", chunks=(10, 10))
    assert upper(read_terms(Path("q.h5:q"))) == UPPER.tolist()
    for name, cause in [("complex", "a complex array"), ("huge", "may have 32,768 rows")]:
        with pytest.raises(WaferbenchError, match=cause):
            read_terms(Path(f"q.h5:{name}"))
    assert upper(read("1,-2\n0,3")) == upper(read(",a,b\na,1,-2\nb,0,3")) == [[1, -2], [0, 3]]
    assert upper(read("7", format="matrix")) == [[7]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "does not start with numbers"),
        ("", {"format": "coo"}, "line 1: expected `u v bias`, but the file ends"),
        (b"2 1\n1 2 \xff", {}, "not UTF-8"),
        pytest.param("1" * 2**24, {}, "line 1 is over 8 MiB", id="one long line"),
        ("3 2\n1 2 1\n", {}, "line 2: the file ends after 1 of the 2 .* read as rudy"),
        ("3 200000000\n1 2 1\n", {}, "ends after 1 of the 200000000"),
        ("3 1\n1 2 1\n\n2 3 1\n", {}, "line 4: expected no more lines .* found '2 3 1'"),
        ("3 2\n1 2 1\n2 3", {}, "line 3: expected `i j w` .* found '2 3'"),
        ("3 2\n1 2 1\n2 4 1", {}, "line 3: 4 is not a whole number from 1 to 3"),
        ("3 1\n0 2 1", {}, "line 2: 0 is not a whole number from 1"),
        ("3 1\n1 1.5 1", {}, "line 2: 1.5 is not a whole number"),
        ("3 1\n1 2 nan", {}, "line 2: expected .* finite numbers .* '1 2 nan'"),
        ("3 1\n1 2 1e999", {}, "line 2: expected .* finite numbers .* '1 2 1e999'"),
        ("3 1\n1 2 5%", {}, "line 2: expected .* finite numbers .* '1 2 5%'"),
        ("3 1\n1 2 1,500", {}, "line 2: '1,500' may have a decimal mark or a thousands"),
        ("3;1\n1;2;1.500", {}, "line 2: '1.500' may have a decimal mark or a thousands"),
        ("3 1\n1 2 1e308", {"kind": "qubo"}, "their sum, is not finite"),
        ("99999999999 1\n1 2 1", {}, "line 1: the count of variables .* 1 to 10,000,000"),
        ("3 1e18\n1 2 1", {}, "line 1: the count of terms is '1e18'"),
        ("three 1\n1 2 1", {}, "line 1: .* or a damaged header"),
        ("MatrixMarket matrix\n2 2 1\n1 2 1", {}, "line 1: .* or a damaged header"),
        ("3,1\n1,2,#DIV/0!", {}, "line 2: expected .* finite numbers .* '1,2,#DIV/0!'"),
        ("3 1\n1 2 1", {"problem": 2}, "holds one problem. Leave out --problem 2"),
        ("2\n1 0\n1 0", {"problem": 0}, "is no problem 0. Give --problem from 1 to 2"),
        ("2\n1 1\n1 1 3\n", {}, "line 3: expected a line that counts the variables and the terms"),
        ("2\n1 2\n1 1 3\n1 0", {}, "line 4: expected `i j w` .* found '1 0'"),
        ("p qubo 0 2 2 0\n0 0 1\n0 1 1", {}, "line 1: the diagonals number 1, not 2"),
        ("p qubo 0 2 1\n0 0 1", {}, "line 1: expected a line that counts the variables"),
        ("0 0 1", {"format": "qbsolv"}, "line 1: expected `p qubo"),
        ("# vartype=INTEGER\n0 0 1", {}, "has the vartype 'INTEGER'"),
        ("O 1 2\n0 0 1", {"format": "coo"}, "line 1: expected .* finite numbers .* 'O 1 2'"),
        ("0 0 1\n#N/A 1 2", {}, "line 2: expected .* finite numbers .* '#N/A 1 2'"),
        ("0 0 1\nend", {"format": "coo"}, "line 2: expected `u v bias` .* found 'end'"),
        ("0 9007199254740993 1", {}, "line 1: .* is not a whole number"),
        ("0 1 2\n1 2 3\n0 2 1", {}, "a 3 x 3 matrix, or a list of terms.*--input-format"),
        ("800 1600\n1 79", {}, "a 2 x 2 matrix, or a list of terms"),
        (f"{MTX} complex general\n", {}, "is complex general. Save it as real"),
        (f"{MTX} real general\n2 3 0", {}, "line 2: the matrix is 2 x 3"),
        ("0 -1\n2 0", {"kind": "maxcut"}, "weight -1.0 from 1 to 2, and 2.0 back"),
        ("1,-1\nnan,0", {}, "row 2, column 1 of the matrix: the value is missing"),
        ("1 2 3 4\n5 6 7 8", {}, r"shape \(2, 4\). Give a real, square matrix"),
        (PORTFOLIO, {}, "line 1: this looks like a portfolio"),
        (f"{MTX} real general\n3 3 2\n1 2 1", {}, "ends after 1 of the 2"),
        (f"{MTX} real general\n3 3 1\n1 2 1\n2 3 1", {}, "line 4: expected no more"),
        (f"{MTX} real general\n3 3 1\n1 2 1x", {}, "line 3: expected `i j w`"),
        (f"{MTX} real general\n3 3 1\n1 2 1 7", {}, "line 3: expected `i j w`"),
        ("%%MatrixMarket matrix array real symmetric\n2 2\n1\n2", {}, "ends after 2 of the 3"),
        ("# offset=much\n0 0 1", {}, "has the offset 'much'"),
        ("# offset=1\n0 0 1\n# offset=2", {}, "line 3: a second offset"),
        ("p edge 3 2\ne 1 2", {}, "ends after 1 edges, but its `p` line counts 2"),
        ("p edge 3 2\ne 1 2\ne 2 4", {}, "line 3: 4 is not a whole number from 1 to 3"),
        ("p edge 3 2\ne 1 2 5\ne 2 3", {}, "line 3: expected `i j w`"),
        ("p sp 3 3\na 1 2 1\na 2 3 1\na 3 1 1", {}, "expected `p edge NODES EDGES`"),
        ("0 1 2.0\n1 2 1.0\n2 3 5.0\n0 3 1.0", {}, "Give --kind maxcut, qubo or ising"),
        ("a a -1\nb b -1\na b 2", {}, "Give --kind maxcut, qubo or ising"),
        ("4 3\n1 2\n2 3\n3 4", {}, "line 1: this may count the nodes .* --header yes or no"),
        ("who,whom\na,b\nb,c", {}, "line 1: 'who,whom' may be headings. Give --header"),
        ("weight,source,target\n5,0,1\n5,1,1", {}, "line 1: .* Give --input-format"),
        (",source,target\n0,1,2\n1,2,3", {}, "line 2: expected `u v`"),
        ("a b 2\nb c 1\nc a", {}, "line 3: expected `u v` on all lines"),
        ("source,target,w\na,b,2\nb,c,1\nTotal,,3", {}, "line 4: .* found 'Total,,3'"),
        ("a b 2\nb c n/a\nc a 1", {}, "line 2: .* found 'b c n/a'"),
        ("a b 2\nb a 1", {}, "weight 2.0 from a to b, and 1.0 back"),
        ("0 1\n1 2\n2 x\n3 0", {}, "line 3: expected `u v`"),
        ("3 1\n1 2 1", {"header": "yes"}, "--header"),
        ("p edge 2 1\ne 1 2", {"columns": [0]}, "is read as dimacs. Leave out"),
        ("<?xml version='1.0'?>", {}, "is XML, which is not read here"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, options, message):
    with pytest.raises(WaferbenchError, match=rf"^f\b.*{message}"):
        read(text, **options)


@pytest.mark.parametrize("format", [None, "coo", "matrix"])
def test_what_is_no_file_is_refused(format):
    os.mkfifo("pipe")
    for name, cause in [("pipe", "a pipe"), (".", "a folder"), ("absent", "No such file")]:
        with pytest.raises(WaferbenchError, match=cause):
            read_terms(Path(name), format)


@pytest.mark.parametrize(
    ("module", "limit", "format"),
    [
        (reading, "MAX_TERMS", "coo"),
        (reading, "MAX_VARIABLES", "coo"),
        (matrices, "MAX_TERMS", "matrix"),
    ],
)
def test_limits_hold_where_no_header_declares_a_size(monkeypatch, module, limit, format):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(WaferbenchError, match=r"(to|and) 3 (terms|variables)"):
        read(FILES[format])


def test_lines_are_counted_across_blocks():
    text = "9 100001\n" + "1 2 0.0009765625\n\n" * 100_000
    assert upper(read(text + "1 2 1"))[0][1] == 100_000 / 1024 + 1
    for last in ["1 2 x", "1 10 1"]:
        with pytest.raises(WaferbenchError, match="line 200002: "):
            read(text + last)


@given(
    text=st.sampled_from([*FILES.values(), *GRAPHS, PORTFOLIO]),
    start=st.integers(0, 120),
    length=st.integers(0, 120),
    junk=st.binary(max_size=3) | st.text('019 \n,;."-e#c\0', max_size=5).map(str.encode),
)
def test_damage_never_gives_a_traceback(text, start, length, junk):
    path = saved(text[:start].encode() + junk + text[start + length :].encode())
    with suppress(WaferbenchError):
        read_portfolio(path)
    for format in [None, *FILES, "dimacs", "edges"]:
        with suppress(WaferbenchError):
            terms = read_terms(path, format)
            assert all(0 <= index < terms.size for index in [*terms.rows, *terms.columns])


def test_a_portfolio():
    means, covariance = read_portfolio(saved(PORTFOLIO))
    assert means.tolist() == [0.01, 0.02]
    assert covariance.tolist() == [[0.25, -0.0625], [-0.0625, 0.0625]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (".25", "-.25", "line 3: -0.25 is not a deviation"),
        ("-.5", "-1.5", "line 5: -1.5 is not a correlation"),
        ("1 1 1.0", "1 1 .25", "line 4: 0.25 is not a correlation"),
        ("2 2 1.0", "2 1 .5", "line 6: 0.5 is a second correlation"),
        ("2 2 1.0", "", "line 5: the file ends after 2 of the 3"),
    ],
)
def test_a_bad_portfolio_is_refused(old, new, message):
    with pytest.raises(WaferbenchError, match=message):
        read_portfolio(saved(PORTFOLIO.replace(old, new)))


def test_published_files_of_one_problem_agree():
    orlib = upper(read_terms(outside_data("qubo/orlib/bqp50.txt")))
    assert upper(read_terms(outside_data("qubo/qbsolv/bqp50_1.qubo"))) == orlib
    negated = upper(read_terms(outside_data("qubo/dimod/bqp50-1_negated.coo")))
    assert np.negative(negated).tolist() == orlib


def test_published_values():
    graph = read_terms(outside_data("qubo/gset/G11.txt"))
    assert (graph.kind, graph.size, len(graph.rows)) == ("maxcut", 800, 1600)
    cut_off = outside_data("qubo/dimod/coo_qubo.qubo")
    assert minimum(read_terms(cut_off, "coo"))[0] == -4
    with pytest.raises(WaferbenchError, match="ends after 4 of the 121674"):
        read_terms(cut_off)
    means, covariance = read_portfolio(outside_data("qubo/orlib/port1.txt"))
    best = [4, 8, 25, 27, 28]
    value = covariance[np.ix_(best, best)].sum() - means[best].sum()
    assert value == pytest.approx(-0.007109191816, abs=1e-12)


def test_an_lp_file_with_a_comment_on_its_sense_and_a_square_of_an_integer():
    bounds = "Bounds\n 0 <= x <= 1\nGeneral\n x\nBinary\n y\nEnd\n"
    terms = read(f"Maximize\\ profit\n obj: x - y + [ 4 x ^ 2 ] / 2\n{bounds}")
    assert (terms.maximize, upper(terms)) == (True, [[3, 0], [0, -1]])


def test_an_offset_needs_no_equals_sign():
    assert read("# vartype=BINARY\n# offset 42\n0 0 1\n0 1 2\n").offset == 42

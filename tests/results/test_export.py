import bz2
import gzip
import lzma
import uuid

import fsspec
import networkx
import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.support import assert_close, correlated, edge_set, read_table
from xshrink.results.export import FORMATS
from xshrink.results.tables import write_table

AWKWARD = ['"quoted', 'a,b "c"', "<x> & 'y'", "β-actin #1"]


def network(names="ABCD", regulators="AB", method="aracne", drop=(), **annotations):
    a, b, c, d = names
    edges = pd.DataFrame(
        {
            "source": [b, a, a],
            "target": [c, b, d],
            "weight": [0.8, 0.4, 0.2],
            "p_value": [1e-300, 1e-5, 0.01],
            "correlation": [0.9, -0.5, 0.0],
        }
    ).drop(columns=list(drop))
    genes = pd.DataFrame(annotations, index=pd.Index(list(names), name="gene"))
    regulators = None if regulators is None else pd.Index(list(regulators))
    return xs.Network(edges, genes, {"method": method, "pairs": {"kept": 3}}, regulators)


def exported(found, path, *arguments, **options):
    found.export(path, *arguments, **options)
    return [line.split("\t") for line in path.read_text().splitlines()]


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("decoupler", "source target weight|A B -0.4|A D 0.2|B C 0.8|B A -0.4"),
        ("pyviper", "regulator target mor likelihood|A B -0.5 0.5|A D 0.0 0.25|B C 0.9 1.0|B A -0.5 0.5"),
        ("viper", "A B 0.4|A D 0.2|B C 0.8|B A 0.4"),
        ("aracne", "Regulator Target MI pvalue|A B 0.4 0.00001|A D 0.2 0.01|B C 0.8 1e-300|B A 0.4 0.00001"),
        ("sif", "B aracne C|A aracne B|A aracne D"),
    ],
)
def test_layouts(tmp_path, format, text):
    assert exported(network(), tmp_path / "out.txt", format) == [line.split() for line in text.split("|")]


def test_without_regulators_every_edge_appears_under_both_ends(tmp_path):
    rows = exported(network(regulators=None), tmp_path / "out", "viper")
    assert ["".join(row[:2]) for row in rows] == ["AB", "AD", "BC", "BA", "CB", "DA"]


def test_an_edge_directed_toward_its_regulator_is_listed_under_the_regulator(tmp_path):
    assert exported(network(regulators="CD"), tmp_path / "out", "viper") == [["C", "B", "0.8"], ["D", "A", "0.2"]]


@pytest.mark.parametrize("format", FORMATS)
def test_awkward_names_survive(tmp_path, format):
    found, path = network(AWKWARD, AWKWARD[:2]), tmp_path / "out"
    found.export(path, format)
    if format == "graphml":
        pairs = networkx.read_graphml(path).edges
    elif format in ("viper", "sif"):
        fields = [line.split("\t") for line in path.read_text("utf-8").splitlines()]
        pairs = [(row[0], row[2 if format == "sif" else 1]) for row in fields]
    else:
        table = pd.read_parquet(path) if format == "parquet" else pd.read_csv(path, sep=",\t"[format != "csv"])
        pairs = table.iloc[:, :2].to_numpy()
    assert set(map(frozenset, pairs)) == edge_set(found.edges)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("labels", [None, "symbol"])
def test_an_empty_network_is_written(tmp_path, format, labels):
    found, path = network(symbol=list("abcd")), tmp_path / "out"
    found.edges = found.edges[:0]
    found.export(path, format, labels)
    if format == "graphml":
        graph = networkx.read_graphml(path)
        assert (len(graph), len(graph.edges)) == (4, 0)
    elif format == "parquet":
        assert pd.read_parquet(path).empty
    else:
        assert len(path.read_text().splitlines()) == (format not in ("viper", "sif"))


def test_tables_hold_every_column_exactly(tmp_path):
    found = xs.partial_correlation_network(correlated(12, 200))
    assert len(found)
    for name in ("e.tsv", "e.parquet"):
        found.export(tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / "e.tsv"), found.edges, check_dtype=False, check_exact=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "e.parquet"), found.edges, check_dtype=False)


def test_graphml_keeps_types_and_lone_genes_and_omits_what_is_missing(tmp_path):
    notes = {"a <note>": ["x\ty\r\n", None, "]]>", "7"], "length": [1, 2, 3, 4], "score": [np.inf, np.nan, 1e-9, 2]}
    found = network(kind=pd.Categorical(list("uuvv")), **notes)
    found.edges = found.edges[:2].assign(directed=[True, False])
    found.export(tmp_path / "g.graphml.gz")
    graph = networkx.read_graphml(tmp_path / "g.graphml.gz")
    assert graph.nodes["A"] == {"kind": "u", "a <note>": "x\ty\r\n", "length": 1, "score": np.inf}
    assert graph.nodes["B"] == {"kind": "u", "length": 2}
    assert graph.nodes["D"]["a <note>"] == "7"
    assert graph.edges["C", "B"] == {"weight": 0.8, "p_value": 1e-300, "correlation": 0.9, "directed": True}
    assert graph.edges["A", "B"]["directed"] is False


@pytest.mark.parametrize("name", ["t.csv", "t.tsv"])
def test_text_is_no_formula_and_numbers_stay_numbers(tmp_path, name):
    text = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =x", "\r=x", "a\r=b", "-", "-1.5", "NKX2-1", None]
    frame = pd.DataFrame({"=head": text, "kind": pd.Categorical(text), "effect": -np.arange(1.0, 12)})
    before = frame.copy()
    write_table(frame, tmp_path / name)
    back = pd.read_csv(tmp_path / name, sep=",\t"[name != "t.csv"], keep_default_na=False)
    wanted = [f"'{cell}" for cell in text[:6]] + text[6:-1] + [""]
    assert back["'=head"].tolist() == back["kind"].tolist() == wanted
    assert back["effect"].tolist() == frame["effect"].tolist()
    pd.testing.assert_frame_equal(frame, before)


def test_only_files_meant_for_spreadsheets_change_a_name(tmp_path):
    found = network(["=A", *"BCD"], ["=A"])
    for name, format, wanted in [("e.csv", None, "'=A"), ("r.csv", "decoupler", "'=A"), ("r.tsv", "decoupler", "=A")]:
        found.export(tmp_path / name, format)
        assert wanted in pd.read_csv(tmp_path / name, sep=",\t"[name == "r.tsv"])["source"].tolist()
    found.export(tmp_path / "r.parquet", "pyviper")
    assert pd.read_parquet(tmp_path / "r.parquet")["regulator"].tolist() == ["=A", "=A"]


def test_parquet_takes_columns_of_mixed_types(tmp_path):
    write_table(pd.DataFrame({"id": [1, "a", None], 0: [1, 2, 3]}), tmp_path / "t.parquet")
    assert pd.read_parquet(tmp_path / "t.parquet").dropna().to_dict("list") == {"id": ["1", "a"], "0": [1, 2]}


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".XZ", lzma)])
@pytest.mark.parametrize("format", [None, "viper"])
def test_the_name_chooses_compression(tmp_path, suffix, module, format):
    for name in ("e.tsv", f"e.tsv{suffix}"):
        network().export(tmp_path / name, format)
    assert module.decompress((tmp_path / f"e.tsv{suffix}").read_bytes()) == (tmp_path / "e.tsv").read_bytes()


@pytest.mark.parametrize("name", ["e.csv.gz", "e.parquet", "e.sif", "e.graphml"])
def test_urls_get_what_files_get(tmp_path, name):
    url = f"memory://{uuid.uuid4().hex}/{name}"
    for path in (url, tmp_path / name):
        network().export(path)
    with fsspec.open(url) as file:
        assert file.read() == (tmp_path / name).read_bytes()


def test_labels_fall_back_on_ids_and_whole_numbers_stay_whole(tmp_path):
    found = network(symbol=["a", " ", None, "d"], entrez=[7157, np.nan, 1, 2])
    assert ["".join(row[:2]) for row in exported(found, tmp_path / "s", "viper", "symbol")] == ["BC", "Ba", "aB", "ad"]
    assert exported(found, tmp_path / "e.sif", labels="entrez")[1] == ["7157", "aracne", "B"]
    with pytest.raises(ValueError, match=r"'name'.*'symbol', 'entrez'"):
        found.export(tmp_path / "x.tsv", labels="name")


def test_shared_labels_give_no_row_twice_and_tables_lose_nothing(tmp_path):
    found = network(symbol=list("abaa"))
    with pytest.warns(UserWarning, match="2 edge.*share a label"):
        rows = exported(found, tmp_path / "r.tsv", "decoupler", "symbol")
    assert rows[1:] == [["a", "b", "0.8"], ["b", "a", "0.8"]]
    with pytest.warns(UserWarning, match="share a label"):
        found.export(tmp_path / "g.graphml", labels="symbol")
    assert list(networkx.read_graphml(tmp_path / "g.graphml").edges(data="weight")) == [("a", "b", 0.8)]
    rows = exported(found, tmp_path / "e.tsv", labels="symbol")
    assert ["".join(row[:2] + row[-2:]) for row in rows[1:]] == ["baBC", "abAB", "aaAD"]


def test_whole_numbers_as_ids(tmp_path):
    found = network([30, 4, 1, 0], [30, 4])
    assert [row[:2] for row in exported(found, tmp_path / "r", "viper")][::2] == [["4", "1"], ["30", "4"]]
    found.export(tmp_path / "g.graphml")
    assert networkx.read_graphml(tmp_path / "g.graphml").has_edge("30", "0")


def test_a_correlation_matrix_gives_its_own_signs(tmp_path):
    found = xs.shrink_covariance(correlated(8, 40)).correlation().network(top=20)
    for format, column in [("decoupler", "weight"), ("pyviper", "mor")]:
        found.export(tmp_path / format, format)
        assert_close(np.sort(read_table(tmp_path / format)[column])[::2], np.sort(found.edges["weight"]))
    assert (found.edges["weight"] < 0).any()


def test_unknown_signs_are_not_invented(tmp_path):
    found = network(method="mutual_information", drop=["correlation", "p_value"])
    with pytest.raises(ValueError, match="needs each edge's correlation"):
        found.export(tmp_path / "p.tsv", "pyviper")
    with pytest.warns(UserWarning, match="every weight is positive"):
        found.export(tmp_path / "d.tsv", "decoupler")
    assert exported(found, tmp_path / "a.tsv", "aracne")[1] == ["A", "B", "0.4", ""]


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("e.dat", None, "does not say what to write"),
        ("e.xlsx", "decoupler", "format that is not written"),
        ("e.csv.zip", "csv", "format that is not written"),
        ("e.tsv", "gml", "format must be one of"),
        ("e.csv", "viper", "promises csv"),
        ("e.graphml", "decoupler", "promises graphml"),
        ("e.parquet.gz", None, "compressed already"),
        ("e.sif", None, "tab or a line break"),
        ("e.graphml", None, "control character"),
    ],
)
def test_a_refused_export_leaves_no_file(tmp_path, name, format, message):
    with pytest.raises(ValueError, match=message):
        network(["A", "B", "C\tc", "D\x01"]).export(tmp_path / name, format)
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_on_request(tmp_path):
    (path := tmp_path / "e.tsv").write_text("mine")
    with pytest.raises(FileExistsError):
        network().export(path)
    with pytest.raises(FileExistsError):
        write_table(network().edges, path)
    assert path.read_text() == "mine"
    assert len(exported(network(), path, overwrite=True)) == 4
    with pytest.raises(ValueError, match=r"must end in \.tsv"):
        write_table(network().edges, tmp_path / "t.sif")


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "Float64", "Sparse[float]", np.longdouble])
def test_floats_of_any_type_are_written_as_floats(dtype, tmp_path):
    write_table(
        pd.DataFrame({"k": range(4), "x": pd.Series([1, 0.25, np.nan, -np.inf]).astype(dtype)}), tmp_path / "x.csv"
    )
    assert (tmp_path / "x.csv").read_text().split() == ["k,x", "0,1.0", "1,0.25", "2,", "3,-inf"]


def test_a_long_table_has_one_header_and_exact_values(tmp_path):
    frame = pd.DataFrame({"x": np.random.default_rng(0).lognormal(0, 40, 70_000)})
    write_table(frame, tmp_path / "x.tsv.gz")
    pd.testing.assert_frame_equal(read_table(tmp_path / "x.tsv.gz"), frame, check_exact=True)

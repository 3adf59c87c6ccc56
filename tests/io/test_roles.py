"""Ids, annotations and samples are told apart, in files and in DataFrames."""

import io

import numpy as np
import pandas as pd
import pytest

import xshrink as xs


@pytest.fixture(params=["file", "DataFrame"])
def read(request, tmp_path):
    def read_content(content):
        if request.param == "DataFrame":
            return xs.read_expression(pd.read_csv(io.StringIO(content)))
        (tmp_path / "x.csv").write_text(content)
        return xs.read_expression(tmp_path / "x.csv")

    return read_content


TABLES = {
    "pandas' index after a filter": ",gene,a,b\n0,g,1,2\n5,h,3,4\n",
    "R's row names after a filter": '"","Geneid","a","b"\n"2","g",1,2\n"5","h",3,4\n',
    "saved twice by pandas": ",Unnamed: 0,gene,a,b\n0,0,g,1,2\n1,1,h,3,4\n",
    "saved twice by R": "X,gene,a,b\n1,g,1,2\n2,h,3,4\n",
    "readr": "...1,gene,a,b\n1,g,1,2\n2,h,3,4\n",
    "numbered by hand": "No.,symbol,a,b\n1,g,1,2\n2,h,3,4\n",
    "GTEx's BED": "#chr,start,end,gene_id,a,b\nchr1,1,2,g,1,2\nchr1,3,4,h,3,4\n",
    "BioMart": "gene,Chromosome/scaffold name,Gene start (bp),Gene % GC content,a,b\ng,1,5,41.5,1,2\nh,2,9,39,3,4\n",
    "DESeq2": "gene,baseMean,log2FoldChange,lfcSE,stat,pvalue,a,b\ng,1,1,1,1,1,1,2\nh,1,1,1,1,1,3,4\n",
    "limma": "gene,logFC,AveExpr,t,P.Value,adj.P.Val,B,a,b\ng,1,1,1,1,1,1,1,2\nh,1,1,1,1,1,1,3,4\n",
    "an empty column among the annotations": "gene,band,Length,a,b\ng,,5,1,2\nh,,7,3,4\n",
    "a flag": "gene,a,b,highly_variable\ng,1,2,True\nh,3,4,False\n",
}


@pytest.mark.parametrize("content", TABLES.values(), ids=TABLES)
def test_row_numbers_and_annotations_are_neither_ids_nor_samples(read, content):
    assert read(content).to_pandas().to_dict() == {"a": {"g": 1, "h": 3}, "b": {"g": 2, "h": 4}}


def test_entrez_ids_as_row_names_are_not_row_numbers(read):
    for name in ("Symbol", "ENSEMBL"):
        x = read(f",{name},a,b\n1,A1BG,1,2\n9,NA,3,4\n")
        assert list(map(str, x["gene"].values)) == ["1", "9"]
        assert x["sample"].values.tolist() == ["a", "b"]


def test_samples_with_the_names_of_statistics_stay_samples(read):
    assert read("gene,Reference,B,t\ng,1,2,3\n")["sample"].values.tolist() == ["Reference", "B", "t"]


def test_detection_p_values_are_not_samples(read):
    with pytest.warns(UserWarning, match="read as annotations"):
        x = read("ID_REF,a,a.Detection Pval,b,b.Detection Pval\nILMN_1,100,0.1,200,0\n")
    assert x.values.tolist() == [[100, 200]]


def test_a_missing_id_is_reported(read):
    with pytest.warns(UserWarning, match="no id on"):
        assert read("gene,a,b\ng,1,2\n,3,4\n")["gene"].values[1] in ("line_3", "row_1")


RNG = np.random.default_rng(0)
LEVEL = RNG.lognormal(1, 3, (200, 1))
COUNTS, DEEP = RNG.poisson(LEVEL, (200, 6)), RNG.poisson(100 * LEVEL + 50, (200, 6))
STRANGERS = {
    "whole numbers among logs": (RNG.normal(size=(200, 6)), RNG.integers(1, 9000, 200)),
    "fractions among counts": (COUNTS, COUNTS.mean(axis=1)),
    "no zeros": (COUNTS, COUNTS[:, 0] + 200),
    "no agreement": (DEEP, RNG.integers(200, 9000, 200)),
    "nothing": (DEEP, np.nan),
}


@pytest.mark.parametrize("place", [0, 6])
@pytest.mark.parametrize(("values", "column"), STRANGERS.values(), ids=STRANGERS)
def test_an_annotation_with_an_unknown_name_is_reported_by_its_values(read, values, column, place):
    table = pd.DataFrame(values, pd.Index([f"g{i}" for i in range(200)], name="gene"), list("abcdef"))
    assert read(table.to_csv()).shape == (200, 6)  # and no warning
    table.insert(place, "score", column)
    with pytest.warns(UserWarning, match="columns 'score' are read as samples"):
        read(table.to_csv())


def test_a_baseline_of_zeros_is_an_ordinary_sample(read):
    table = pd.DataFrame(np.log(DEEP / DEEP[:, :1]), pd.Index([f"g{i}" for i in range(200)], name="gene"))
    assert read(table.add_prefix("t").to_csv()).shape == (200, 6)

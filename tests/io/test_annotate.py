import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xshrink as xs
from tests.support import labelled
from xshrink.io.lists import read_gene_list

X = labelled(np.arange(6.0).reshape(2, 3), ["ENSG01.5", "NA"], ["TCGA-A1", "1b", "007"])
SHEET = "sample,group,age\n007,None,47.5\nother,x,old\nTCGA-A1,tumour,61\n1b,normal,NA\n"


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "sheet.txt").write_bytes(content.encode())
        return tmp_path / "sheet.txt"

    return write


def assert_annotated(x):
    assert set(x.coords) == {"gene", "sample", "group", "age"}
    assert x["sample"].values.tolist() == ["TCGA-A1", "1b", "007"]
    assert x["group"].values.tolist() == ["tumour", "normal", "None"]
    np.testing.assert_array_equal(x["age"], [61, np.nan, 47.5])


SPELLINGS = {
    "clean": SHEET,
    "European": "\ufeff" + SHEET.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "stray spaces": SHEET.replace(",", " ,\xa0"),
    "titles": "Cohort 1,,\nExported,2024,\n\n" + SHEET + ",,\n",
    "ids as R rewrites them": SHEET.replace("TCGA-", "TCGA.").replace("1b", "X1b").replace("007", "X007"),
    "ids last": "group,age,code\nNone,47.5,007\ntumour,61,TCGA-A1\nnormal,,1b\n",
    "write.table": '"group" "age"\n"007" "None" 47.5\n"TCGA-A1" "tumour" 61\n"1b" "normal" NA\n',
    "cBioPortal": "#Id\tGroup\tAge\n#Id\tGroup\tAge\n#STRING\tSTRING\tNUMBER\n#1\t1\t1\n"
    + SHEET.replace(",", "\t").replace("NA", "[Not Available]"),
    "the GDC's gaps": SHEET.replace("NA", "'--"),
    "a row twice": SHEET + "1b,normal,NA\n",
    "trailing separators": SHEET.replace("\n", ",\n"),
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_a_sheet_joins_by_label_however_it_was_saved(file, content):
    assert_annotated(xs.annotate(X, sample_table=file(content)))


def test_workbooks_and_dataframes_join_too(tmp_path, no_computing):
    table = pd.DataFrame(
        {"id": ["007", "1b", "TCGA-A1"], "group": ["None", "normal", "tumour"], "age": [47.5, None, 61]}
    )
    table.to_excel(tmp_path / "sheet.xlsx", index=False)
    for source in (
        tmp_path / "sheet.xlsx",
        table,
        table.set_index("id"),
        table.convert_dtypes(),
        table.iloc[[2, 0, 1]],
    ):
        with no_computing():
            assert_annotated(xs.annotate(X.chunk(), sample_table=source))


def test_data_whose_ids_r_rewrote_matches_the_original_sheet(file):
    x = xs.annotate(X.assign_coords(sample=["TCGA.A1", "X1b", "X007"]), sample_table=file(SHEET))
    assert x["group"].values.tolist() == ["tumour", "normal", "None"]


def test_numeric_labels_match_text_but_never_positions(file):
    x = X.assign_coords(sample=[2, 0, 1])
    assert xs.annotate(x, sample_table=file("id,g\n0,a\n1,b\n2,c\n"))["g"].values.tolist() == ["c", "a", "b"]
    for table in (pd.DataFrame({"g": list("abc")}), pd.DataFrame({"g": list("abc")}).iloc[::-1]):
        with pytest.raises(ValueError, match="No id"):
            xs.annotate(x, sample_table=table)


def test_row_numbers_never_join_numbered_samples_by_position(file):
    x, content = X.assign_coords(sample=["1", "2", "3"]), '"","sample","g"\n"1","S3","c"\n"2","S1","a"\n"3","S2","b"\n'
    for table in (file(content), pd.read_csv(file(content)), pd.read_csv(file(content), index_col=0)):
        with pytest.raises(ValueError, match="No id"):
            xs.annotate(x, sample_table=table)
    x = xs.annotate(x, sample_table=file(content.replace("S", "")))
    assert (set(x.coords), x["g"].values.tolist()) == ({"gene", "sample", "g"}, ["a", "b", "c"])


@pytest.mark.parametrize("spelling", ["Tumour", "tumour."])
def test_a_group_spelled_in_two_ways_is_reported(file, spelling):
    with pytest.warns(UserWarning, match=f"both 'tumour' and, on line 5, '{spelling}'"):
        xs.annotate(X, sample_table=file(SHEET.replace("normal", spelling)))


def test_a_series_needs_a_name():
    series = pd.Series([1, 2, 3], X["sample"].values)
    assert xs.annotate(X, sample_table=series.rename("n"))["n"].values.tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="without a name"):
        xs.annotate(X, sample_table=series)


REFUSED = {
    "no match": ("id,g\nGSM1,a\nGSM2,b\n", "look like 'TCGA-A1'.*'GSM1'"),
    "a missing sample": (SHEET.replace("1b", "1c"), "no row for 1 of the sample ids: '1b'"),
    "conflicting rows": (SHEET + "1b,tumour,3\n", "different rows for '1b'"),
    "a rewritten id that fits two": (SHEET.replace("TCGA-A1", "TCGA A1") + "TCGA+A1,x,1\n", "no row for 1"),
    "no header": (SHEET.partition("\n")[2], "no header"),
    "an unquoted comma": (SHEET.replace("tumour", "tumour, late"), "line 4 has 4 cell"),
    "a short row": (SHEET.replace("tumour,", ""), "line 4 has 2 cell"),
    "repeated columns": (SHEET.replace("age", "group"), "'group' more than once"),
    "two columns of ids": ("left,right\n007,1b\n1b,TCGA-A1\nTCGA-A1,007\n", "'left', 'right'.*on="),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_sheet_that_does_not_fit_is_refused(file, content, message):
    with pytest.raises(ValueError, match=message):
        xs.annotate(X, sample_table=file(content))


def test_on_can_name_the_column_of_ids(file):
    x = xs.annotate(X, sample_table=file(REFUSED["two columns of ids"][0]), on="right")
    assert x["left"].values.tolist() == ["1b", "007", "TCGA-A1"]
    with pytest.raises(ValueError, match="names neither"):
        xs.annotate(X, sample_table=file(SHEET), on="donor")


def test_many_samples_share_a_donors_row(file):
    x = X.assign_coords(donor=("sample", [12, 7, 12]))
    x = xs.annotate(x, sample_table=file("age,donor,sample,code,ill\n7,12,p,01,TRUE\n12,7,q,02,false\n"), on="donor")
    assert x["age"].values.tolist() == [7, 12, 7]
    assert x["sample_annotation"].values.tolist() == ["p", "q", "p"]
    assert (x["code"].values.tolist(), x["ill"].values.tolist()) == (["01", "02", "01"], [True, False, True])
    with pytest.raises(ValueError, match="no row for 1 of the donor ids: '7'"):
        xs.annotate(x, sample_table=file("donor,age\n12,61\n"), on="donor")


def test_a_stray_word_in_a_column_of_numbers_is_reported(file):
    with pytest.warns(UserWarning, match="'age'.*line 5 holds 'unknown'"):
        xs.annotate(X, sample_table=file(SHEET.replace("NA", "unknown")))


def test_a_gene_sheet_may_lack_genes_and_versions_and_can_annotate_results(file):
    result = xr.Dataset({"effect": X.mean("sample")})
    with pytest.warns(UserWarning, match="no row for 1 of the gene ids: 'NA'"):
        result = xs.annotate(result, gene_table=file("id\tgene_name\teffect\nENSG01\tTP53\t3\n"))
    assert result["symbol"].values[0] == "TP53"
    np.testing.assert_array_equal(result["effect_annotation"], [3, np.nan])
    np.testing.assert_array_equal(result["effect"], [1, 4])


def test_repeated_genes_share_their_row():
    with pytest.warns(UserWarning, match="repeat"):
        x = xs.read_expression(X[[1, 0, 1]], gene_table=pd.DataFrame({"n": [1, 2]}, X["gene"].values))
    assert x["n"].values.tolist() == [2, 1, 2]


def test_genes_named_like_headers_stay_in_a_list(file):
    assert read_gene_list(file("SET\nIDS\nID1\n")) == ["SET", "IDS", "ID1"]


LISTS = [
    "TP53\nNA\n007\n",
    "\ufeff# regulators\r\nTP53 \r\n\r\nNA\r\n007\r\nTP53",
    "Symbol\nTP53\nNA\n007\n",
    "TP53, NA, 007\n",
    "My factors\n\ngene\nTP53\nNA\n007\n",
    "TP53 NA 007\n",
    "0\nTP53\nNA\n007\n",
    "TP53,,\nNA,,\n007,,\n",
    '"x"\n"1" "TP53"\n"2" "NA"\n"3" "007"\n',
    '"","x"\n"1","TP53"\n"2","NA"\n"3","007"\n',
    "Human factors\nfamily\tTF\np53\tTP53\nnone\tNA\nspy\t007\n",
]


@pytest.mark.parametrize("content", LISTS)
def test_a_gene_list_reads_the_same_however_it_was_saved(file, content):
    assert read_gene_list(file(content)) == ["TP53", "NA", "007"]


@pytest.mark.parametrize(("content", "message"), [("gene\n", "no genes"), ("TP53\tp53\nMYC\tbHLH\n", "which column")])
def test_a_doubtful_gene_list_is_refused(file, content, message):
    with pytest.raises(ValueError, match=message):
        read_gene_list(file(content))

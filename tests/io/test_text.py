import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

import xshrink as xs
from tests.support import reference, shared

GENES, SAMPLES = ["nan", "NA", "007"], ["a", "b-1"]
VALUES = [[1.5, 2], [np.nan, -0.25], [1000, 0]]
CLEAN = "gene\ta\tb-1\nnan\t1.5\t2\nNA\tNA\t-0.25\n007\t1e3\t0\n"


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="x.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return xs.read_expression(tmp_path / name, **options)

    return read_content


def assert_holds(x, values=VALUES, genes=GENES, samples=SAMPLES):
    assert x.dims == ("gene", "sample")
    assert (x["gene"].values.tolist(), x["sample"].values.tolist()) == (genes, samples)
    np.testing.assert_array_equal(x.values, values)


SPELLINGS = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", ", "),
    "semicolons": CLEAN.replace("\t", ";"),
    "decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "decimal commas between tabs": CLEAN.replace(".", ","),
    "quoted decimal commas": 'gene,a,b-1\nnan,"1,5",2\nNA,NA,"-0,25"\n007,1000,0\n',
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "bare CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "comments": "# made by\ta\ttool, today\n#\n" + CLEAN + "# end\n",
    "commented header": "# made by a tool\n#" + CLEAN,
    "titles": "Supplementary table 1, final\n\nExported\t2024\n" + CLEAN,
    "padded title": "Table 1\t\t\n\t\t\n" + CLEAN + "\t\t\n \n",
    "Excel's separator line": "sep=;\n" + CLEAN.replace("\t", ";"),
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "trailing separators below the header": CLEAN.replace("\n", "\t\n").replace("b-1\t", "b-1"),
    "one trailing separator": CLEAN.replace("\t2\n", "\t2\t\n"),
    "spaces around cells": CLEAN.replace("\t", " \t "),
    "blank": CLEAN.replace("NA\tNA", "NA\t"),
    "null": CLEAN.replace("NA\tNA", "NA\tnull"),
    "write.table": '"a" "b-1"\n"nan" 1.5 2\n"NA" NA -0.25\n"007" 1000 0\n',
    "write.table with tabs": CLEAN.removeprefix("gene\t"),
    "write.csv": '"","a","b-1"\n"nan",1.5,2\n"NA",NA,-0.25\n"007",1000,0\n',
    "write.csv with row numbers": '"","id","a","b-1"\n"1","nan",1.5,2\n"2","NA",NA,-0.25\n"3","007",1000,0\n',
    "a margin": "".join(f"\t{line}\n" for line in CLEAN.removeprefix("gene").splitlines()),
    "aligned": "gene     a   b-1\nnan    1.5     2\nNA      NA -0.25\n007   1000     0\n",
    "ids last": "a\tb-1\tgene\n1.5\t2\tnan\nNA\t-0.25\tNA\n1e3\t0\t007\n",
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    x = read(content)
    assert_holds(x)
    assert set(x.coords) == {"gene", "sample"}


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("GZ", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_tables_are_read_and_refused_when_cut_or_corrupt(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert_holds(read(packed, f"x.tsv.{suffix}"))
    for damaged in (packed[:-6], packed[:25] + bytes(8) + packed[33:], CLEAN.encode()):
        with pytest.raises(OSError, match="truncated, corrupt"):
            read(damaged, f"x.tsv.{suffix}")


def test_a_zip_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.tsv", "junk")
        archive.writestr("a.tsv", CLEAN)
    assert_holds(xs.read_expression(tmp_path / "x.zip"))
    with zipfile.ZipFile(tmp_path / "x.zip", "a") as archive:
        archive.writestr("b.tsv", CLEAN)
    with pytest.raises(ValueError, match="holds 2 files"):
        xs.read_expression(tmp_path / "x.zip")


def test_a_workbook_reads_as_a_table(tmp_path):
    pd.DataFrame(VALUES, GENES, SAMPLES).to_excel(tmp_path / "x.xlsx", startrow=2, startcol=1)
    assert_holds(xs.read_expression(tmp_path / "x.xlsx"))


def test_a_workbooks_errors_and_further_sheets_are_reported(tmp_path):
    with pd.ExcelWriter(tmp_path / "x.xlsx") as book:
        pd.DataFrame({"a": [1, "#DIV/0!"]}, ["g", "h"]).to_excel(book, sheet_name="counts")
        pd.DataFrame({"note": ["x"]}).to_excel(book, sheet_name="notes")
    with pytest.warns(UserWarning, match="only the first, 'counts'"), pytest.raises(ValueError, match="line 3, col"):
        xs.read_expression(tmp_path / "x.xlsx")


REFUSED = {
    "text in a cell": (CLEAN.replace("-0.25", "low"), r"line 3, column 3 \('b-1'\) holds 'low'"),
    "text in the first row": (CLEAN.replace("1.5", "low"), r"line 2, column 2 \('a'\) holds 'low'"),
    "thousands": ('id,a,b\ng,"1,234",2\nh,"12,345",7\n', r"line 2, column 2 holds '1,234'.*thousands"),
    "thousands points": ("id;a;b\ng;1.234;2\nh;12.345;7\n", r"line 2, column 2 holds '1.234'.*thousands"),
    "thousands points between tabs": ("id\ta\tb\ng\t1.200\t2\nh\t12.345\t7\n", "'1.200'.*thousands"),
    "a column of percentages": ("id\ta\tb\ng\t5%\t2\nh\t7%\t7\n", "line 2, column 2"),
    "two decimal marks": ("id;a;b\ng;1,5;2,5\nh;1.234;7\n", "line 3, column 2"),
    "a short row": (CLEAN[:-3], "line 4 has 2 cell"),
    "rows that cancel out": (CLEAN + "g\t1\nh\t1\t2\t3\n", "line 5 has 2 cell"),
    "a long row": (CLEAN + "g\t1\t2\t3\n", "line 5 has 4 cell"),
    "units": (CLEAN.replace("b-1\n", "b-1\nid\tTPM\tTPM\n"), "line 2, column 2.*second header"),
    "totals": (CLEAN + "Total\t1\t2\n", "line 5, 'Total'"),
    "no header": (CLEAN.partition("\n")[2], "no header"),
    "no ids": ("a\tb\n1\t2\n3\t4\n", "no column holds gene ids"),
    "an unnamed sample": (CLEAN.replace("\ta\t", "\t\t"), "no name for column 2"),
    "repeated samples": (CLEAN.replace("b-1", "a"), "'a' repeat"),
    "no rows": ("gene\ta\tb\n", "no rows"),
    "nothing": ("", "no table"),
    "an open quote": (CLEAN.replace("nan", '"nan'), "quote that opens on line 2"),
    "quotes that swallow a row": ('id\td\ta\ng\t"x\t1\nh\ty"\t2\ni\tz\t3\n', "quote that opens on line 2"),
    "long form": ("gene,sample,value\ng,a,1\ng,b,2\n", "Pivot"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "a shifted header": ("a\tb\ng\t1\t\nh\t2\t\n", "one cell short"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_a_doubtful_table_is_refused_with_the_place_and_the_cause(read, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(content)
    assert "x.txt" in str(caught.value)


def test_numbers_parse_to_the_exact_double(read):
    values = np.random.default_rng(0).integers(0, 2**63 - 2**52, (400, 5)).view(float)
    values[0] = [5e-324, 1.7976931348623157e308, 0.1 + 0.2, -np.inf, 2.2250738585072011e-308]
    rows = "".join(f"g{i}\t" + "\t".join(map(repr, row)) + "\n" for i, row in enumerate(values.tolist()))
    assert read("id\ta\tb\tc\td\te\n" + rows).values.tobytes() == values.tobytes()


def test_real_data_equals_pandas_reading():
    data = shared("reference/data")
    x = xs.read_expression(data / "khan2001.tsv.gz", sample_table=data / "khan2001.samples.tsv")
    assert x.identical(reference("khan2001"))


def test_numeric_sample_ids_and_awkward_gene_ids_stay_text(read):
    x = read('id,001,2.50\n"a,b",1,2\n"say ""x""",3,4\n1e5,5,6\n#7,7,8\n5" end,9,10\n')
    assert_holds(x, np.arange(1, 11).reshape(5, 2), ["a,b", 'say "x"', "1e5", "#7", '5" end'], ["001", "2.50"])


def test_annotation_columns_are_not_samples(read):
    x = read('id,gene_name,entrez,chr,note,a,b,flag\ng,A,7157,1,"two\nlines",1,2,ok\nh,B,NA,X,,3,4,no\n')
    assert_holds(x, [[1, 2], [3, 4]], ["g", "h"], ["a", "b"])
    assert x["symbol"].values.tolist() == ["A", "B"]
    assert (x["entrez"].values[0], x["note"].values[0]) == ("7157", "two\nlines")
    with pytest.warns(UserWarning, match="'a' are read as annotations"):
        read("id,a,b\ng,-,1\nh,-,2\ni,2,3\n")
    with pytest.warns(UserWarning, match="'Mean' are read as annotations"):
        assert_holds(read("id,a,b,Mean\ng,1,3,2\n"), [[1, 3]], ["g"], ["a", "b"])


def test_rows_without_an_id_or_with_a_date_are_kept_and_reported(read):
    with pytest.warns(UserWarning, match="no id on line 3"):
        assert_holds(read("id,a,b\ng,1,2\n,3,4\n"), [[1, 2], [3, 4]], ["g", "line_3"], ["a", "b"])
    with pytest.warns(UserWarning, match="'2-Sep' look like dates"):
        read("id,a,b\ng,1,2\n2-Sep,3,4\n")


def test_repeated_genes_are_kept_or_merged(read):
    content = "id,a,b\ng,1,2\nh,5,5\ng,3,4\n"
    with pytest.warns(UserWarning, match="1 gene id"):
        assert read(content)["original_id"].values.tolist() == ["g", "h", "g"]
    assert_holds(read(content, duplicates="sum"), [[4, 6], [5, 5]], ["g", "h"], ["a", "b"])
    with pytest.raises(ValueError, match="duplicates must be one of"):
        read(CLEAN, duplicates="first")


def test_featurecounts(read):
    x = read(
        '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "genes.gtf"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\t/bam/a.bam\t/bam/b.bam\n"
        "g\t1\t10\t20\t+\t11\t5\t6\nh\t1;1\t30;50\t40;60\t-;-\t22\t7\t8\n",
        sample_table=pd.DataFrame({"id": ["b", "a"], "group": ["y", "x"]}),
    )
    assert_holds(x, [[5, 6], [7, 8]], ["g", "h"], ["/bam/a.bam", "/bam/b.bam"])
    assert (x["Length"].values.tolist(), x["group"].values.tolist()) == ([11, 22], ["x", "y"])


@pytest.mark.parametrize("rows", ["g\t5\nh\t0\n__no_feature\t9\n", "g\tG\t5\nh\tH\t0\n__ambiguous\t\t9\n"])
def test_htseq_has_no_header_and_its_tallies_are_no_genes(read, rows):
    assert_holds(read(rows, "liver.1.counts.txt"), [[5], [0]], ["g", "h"], ["liver.1"])


def test_one_samples_quantification_gives_its_counts_or_a_named_column(read):
    content = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1\t900\t750.5\t2.5\t10\nt2\t400\t250\t7.5\t12\n"
    assert_holds(read(content, "a.tsv"), [[10], [12]], ["t1", "t2"], ["a"])
    assert_holds(read(content, "a.tsv", layer="TPM"), [[2.5], [7.5]], ["t1", "t2"], ["a"])


QUANTIFICATIONS = {
    "kallisto": ("a.tsv", "target_id length eff_length est_counts tpm\ng 9 5.5 10 2.5\nh 8 4 12 7.5\n", "tpm"),
    "RSEM": (
        "a.genes.results",
        "gene_id transcript_id(s) length effective_length expected_count TPM FPKM\n"
        "g t1,t2 9.00 5.50 10.00 2.50 1.00\nh t3 8.00 4.00 12.00 7.50 3.00\n",
        "TPM",
    ),
    "GDC": (
        "a.tsv",
        "#gene-model\ngene_id gene_name gene_type unstranded stranded_first stranded_second tpm_unstranded\n"
        "N_unmapped   9 9 9 \nN_ambiguous   3 2 1 \ng A lncRNA 10 4 6 2.5\nh B miRNA 12 5 7 7.5\n",
        "tpm_unstranded",
    ),
    "GDC miRNA": ("a.txt", "miRNA_ID read_count per_million cross-mapped\ng 10 2.5 N\nh 12 7.5 Y\n", "per_million"),
    "STAR": ("a_ReadsPerGene.out.tab", "N_unmapped 9 9 9\ng 10 2.5 6\nh 12 7.5 7\n", "stranded_first"),
    "StringTie": ("a.tab", "GeneID Reference Strand Coverage FPKM TPM\ng 1 + 3 2.5 10\nh 1 - 4 7.5 12\n", "FPKM"),
}


@pytest.mark.parametrize(("name", "content", "layer"), QUANTIFICATIONS.values(), ids=QUANTIFICATIONS)
def test_the_measures_of_one_sample_are_not_samples(read, name, content, layer):
    assert_holds(read(content.replace(" ", "\t"), name), [[10], [12]], ["g", "h"], ["a"])
    assert_holds(read(content.replace(" ", "\t"), name, layer=layer), [[2.5], [7.5]], ["g", "h"], ["a"])


def test_merged_quantifications_lose_no_sample(read):
    assert_holds(read("id,NumReads,NumReads.1\ng,1,2\n"), [[1, 2]], ["g"], ["NumReads", "NumReads.1"])
    with pytest.raises(ValueError, match="'NumReads' several times"):
        read("id,TPM,NumReads,TPM.1,NumReads.1\ng,1,2,3,4\n")


def test_a_row_that_describes_the_samples_is_reported(read):
    with pytest.warns(UserWarning, match="rows 'batch' are read as genes"):
        read("gene,a,b\nbatch,1,2\ng,1.5,2\n")


def test_cbioportal(read):
    x = read("Hugo_Symbol\tEntrez_Gene_Id\ta\tb\nTP53\t7157\t1\t2\n\t100\t3\t4\nNA\t101\t5\t6\nMDM2\t\t7\t8\n")
    assert_holds(x, np.arange(1, 9).reshape(4, 2), ["TP53", "100", "101", "MDM2"], ["a", "b"])
    assert pd.isna(x["symbol"].values).tolist() == [False, True, True, False]
    assert_holds(read("Entrez_Gene_Id\ta\tb\n7157\t1\t2\n"), [[1, 2]], ["7157"], ["a", "b"])


def test_xena_in_either_orientation(read):
    table = pd.DataFrame([[1, 2], [3, 4]], pd.Index(["?|100130426", "TP53|7157"]), ["TCGA-A1-01", "TCGA-A2-01"])
    for lying in (table, table.T):
        x = read(lying.to_csv(sep="\t", index_label="Sample"))
        assert_holds(x, table.values, list(table.index), list(table.columns))
        assert pd.isna(x["symbol"].values[0])
        assert x["symbol"].values[1] == "TP53"


def test_orientation_that_cannot_be_told_is_reported_and_can_be_given(read):
    content = "sample,age,GC,MAX\na,61,1,2\nb,47,3,4\n"
    x = read(content, transpose=True)
    assert_holds(x, [[1, 3], [2, 4]], ["GC", "MAX"], ["a", "b"])
    assert x["age"].values.tolist() == [61, 47]
    with pytest.warns(UserWarning, match="transpose=True"):
        read("sample,c,d\na,1,2\n")
    assert_holds(read("sample,c,d\na,1,2\n", transpose=False), [[1, 2]], ["a"], ["c", "d"])


GCT = "#1.2\t\t\t\n2\t2\t\t\nName\tDescription\t1\t2\nE1.5\tTP53\t1\t2\nE2.1\tMDM2\t3\t\n"


def test_gct_1_2(read):
    x = read(GCT)
    assert_holds(x, [[1, 2], [3, np.nan]], ["E1.5", "E2.1"], ["1", "2"])
    assert x["symbol"].values.tolist() == ["TP53", "MDM2"]


def test_gct_1_3(read):
    x = read(
        "A title\n"
        "#1.3\n2\t2\t2\t2\nid\tpr_gene_symbol\tscore\ta\tb\ndose\t-666\t-666\t0.1\t-666\ncell\t-666\t-666\tA375\tPC3\n"
        "7157\tTP53\t4\t1\t-666\n4193\t-666\t-666\t3\t4\n"
    )
    assert_holds(x, [[1, -666], [3, 4]], ["7157", "4193"], ["a", "b"])
    np.testing.assert_array_equal(x["dose"], [0.1, np.nan])
    np.testing.assert_array_equal(x["score"], [4, np.nan])
    assert x["cell"].values.tolist() == ["A375", "PC3"]
    assert pd.isna(x["symbol"].values).tolist() == [False, True]


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ("3\t2", "it has 2 genes"),
        ("1\t2", "it has 2 genes"),
        ("2\t99999999999", "header has 2 samples"),
        ("99999999999999\t2", "cannot be"),
        ("-2\t2", "must give the numbers"),
    ],
)
def test_a_gct_whose_sizes_are_wrong_is_refused(read, sizes, message):
    with pytest.raises(ValueError, match=message):
        read(GCT.replace("\n2\t2", "\n" + sizes))


SERIES = (
    '!Series_title\t"A study, of 5" tumours"\n!Series_summary\t"one"\n!Series_summary\t"two"\n\n'
    '!Sample_title\t"first"\t"second"\n!Sample_geo_accession\t"GSM1"\t"GSM2"\n'
    '!Sample_characteristics_ch1\t"age: 61"\t"tissue: liver"\n'
    '!Sample_characteristics_ch1\t"tissue: lung: left"\t""\n'
    '!Sample_description\t"a"\t"b"\n!Sample_description\t"c"\t"d"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n"1007_s_at"\t1.5\tnull\n"117_at"\t\t4\n'
    "!series_matrix_table_end\n"
)


def test_geo_series_matrix_with_traits_that_shift_between_lines(read):
    x = read(SERIES)
    assert_holds(x, [[1.5, np.nan], [np.nan, 4]], ["1007_s_at", "117_at"], ["GSM1", "GSM2"])
    np.testing.assert_array_equal(x["age"], [61, np.nan])
    assert x["tissue"].values.tolist() == ["lung: left", "liver"]
    assert x["description"].values.tolist() == ["a; c", "b; d"]


def test_a_series_without_rows_or_without_its_end_says_so(read):
    with pytest.raises(ValueError, match="RNA-seq"):
        read(SERIES[: SERIES.index('"1007')] + "!series_matrix_table_end\n")
    with pytest.raises(ValueError, match="cut short"):
        read(SERIES.removesuffix("!series_matrix_table_end\n"))


@pytest.fixture
def long_table():
    values = np.random.default_rng(1).normal(size=(6000, 40))
    return pd.DataFrame(values, [f"g{i}" for i in range(6000)], [f"s{k}" for k in range(40)])


def test_text_beyond_the_budget_streams_through_scratch(read, long_table, tmp_path, client):
    with xs.set_options(memory="1MB", scratch=tmp_path / "scratch"):
        x = read(long_table.to_csv())
    assert x.data.numblocks[0] > 4
    assert_holds(x, long_table.values, list(long_table.index), list(long_table.columns))


def test_a_fault_far_down_is_found_by_line(read, long_table):
    with pytest.raises(ValueError, match=r"line 6,002, column 41 \('s39'\) holds '1.2.3'"):
        read(long_table.to_csv() + "last," + "1," * 39 + "1.2.3\n")


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ("%%MatrixMarket matrix coordinate integer general\n2 2 1\n1 1 5\n", "read_10x_mtx"),
        ("^DATABASE = GeoMiame\n!Database_name = GEO\n^SERIES = GSE1\n!Series_title = A\n", "SOFT.*series matrix"),
    ],
)
def test_other_formats_are_named(read, content, remedy):
    with pytest.raises(ValueError, match=remedy):
        read(content)

"""Lists of genes, such as regulators."""

import os

import fsspec


def read_gene_list(path: str | os.PathLike[str]) -> list[str]:
    """The ids in a file, in order and each once."""
    with fsspec.open(os.fspath(path), "rt", compression="infer", encoding="utf-8-sig") as file:
        return list(dict.fromkeys(line.strip() for line in file if line.strip()))

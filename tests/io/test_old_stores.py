import json
import tarfile

import pytest

import xshrink as xs
from tests.io.stored_forms import contents
from tests.support import DATA
from xshrink.io.store import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_store_of_each_kind_in_every_format_opens_whole(version, tmp_path):
    with tarfile.open(DATA / f"format{version}/stores.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    written = json.loads((DATA / f"format{version}/contents.json").read_text())
    assert len(written) == 10
    for name, fields in written.items():
        loaded = contents(xs.load(tmp_path / f"{name}.zarr"))
        for field, values in fields.items():
            close = [pytest.approx(value, 1e-9, nan_ok=True) if isinstance(value, float) else value for value in values]
            assert loaded[field] == close, (name, field)

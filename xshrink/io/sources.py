"""Files as sources: their names, and what to say when one cannot be read."""

import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from xshrink.blocks.location import Location

# Decompressors and network clients each have exceptions of their own, and most are optional imports.
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_LIBRARIES = ("aiohttp", "isal", "zstandard", "openpyxl", "xml")


def name_of(location: Location) -> str:
    """The file's name, without a URL's query."""
    path = location.path.partition("?")[0] if "http" in location.filesystem.protocol else location.path
    return path.rpartition("/")[2]


def stem_of(location: Location) -> str:
    """The file's name without its extensions, to name the one sample that it holds."""
    extensions = r"(\.(txt|tsv|csv|tab|counts?|htseq|xlsx|gz|bz2|xz|zip|zst|(genes|isoforms)\.results))+$"
    return re.sub(rf"((?<=.)[._]?ReadsPerGene\.out)?{extensions}", "", name_of(location), flags=re.I)


@contextmanager
def reading(location: Location) -> Iterator[None]:
    """Name the file and the remedy, whichever library meets the fault."""
    try:
        yield
    except FileNotFoundError as error:
        if location.is_local and location.exists():
            raise
        cause = f" ({error.__cause__})" if error.__cause__ else ""
        raise FileNotFoundError(f"There is no file at {location}{cause}. Check its path.") from error
    except Exception as error:
        from_system = isinstance(error, OSError) and error.errno is not None  # such as a full disk
        if not from_system and (isinstance(error, _DAMAGE) or type(error).__module__.startswith(_LIBRARIES)):
            raise OSError(
                f"{location} is truncated, corrupt, or not what its name says ({error}). Copy or download it again."
            ) from error
        raise

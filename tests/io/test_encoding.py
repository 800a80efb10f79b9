import gzip
import lzma

import pytest

from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_the_refusal_names_the_option_that_reads_every_file(tmp_path, encoding):
    (table := tmp_path / "x.csv").write_text("gene,Zoé,b\nCD8A,100,7\n", encoding)
    (clinical := tmp_path / "c.csv").write_text("sample,site\nZoé,Zürich\nb,Oslo\n", encoding)
    cohort = read_cohort(table, clinical=clinical, encoding=encoding)
    assert cohort.obs["site"].to_dict() == {"Zoé": "Zürich", "b": "Oslo"}
    with pytest.raises(InputError, match=r"not text in UTF-8.*encoding="):
        read_cohort(table, clinical=clinical)


@pytest.mark.parametrize("encoding", ["ansi-ish", "hex"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(InputError, match=f"Unknown encoding '{encoding}'"):
        read_cohort("x.csv", encoding=encoding)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (gzip.compress(b"X\n\0\0\0\3\0\4\2\2", mtime=0), "an R data file"),
        (b"RDX3\nX\n\0\0\0\3", "an R data file"),
        (b"\x89HDF\r\n\x1a\n\0\0", "an HDF5 file"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", "an old Office file"),
        (lzma.compress(b"sample,age\nS1,60\n"), "compressed"),
        (bytes(range(256)), "a binary file"),
    ],
)
def test_a_file_that_is_no_text_is_named_and_no_encoding_is_advised(tmp_path, content, kind):
    (path := tmp_path / "clinical.dat").write_bytes(content)
    for role in ("expression", "clinical"):
        with pytest.raises(InputError, match=f"is {kind}") as caught:
            read_cohort(**{role: path})
        assert "encoding" not in str(caught.value)

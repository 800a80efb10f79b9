import pytest

from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_the_refusal_names_the_option_that_reads_every_file(tmp_path, encoding):
    (table := tmp_path / "x.csv").write_text("gene,Zoé,b\nCD8A,100,7\n", encoding)
    (clinical := tmp_path / "c.csv").write_text("sample,site\nZoé,Zürich\nb,Oslo\n", encoding)
    cohort = read_cohort(table, clinical=clinical, encoding=encoding)
    assert cohort.obs["site"].to_dict() == {"Zoé": "Zürich", "b": "Oslo"}
    with pytest.raises(InputError, match=r"not text in UTF-8.*--encoding"):
        read_cohort(table, clinical=clinical)


@pytest.mark.parametrize("encoding", ["ansi-ish", "hex"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(InputError, match=f"Unknown encoding '{encoding}'"):
        read_cohort("x.csv", encoding=encoding)

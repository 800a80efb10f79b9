import io
import tarfile
from dataclasses import replace

import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.cohort import info, set_info
from uc_bridge.datasets.catalogue import find
from uc_bridge.datasets.readers import imvigor210 as reader
from uc_bridge.errors import InputError, UcBridgeError
from uc_bridge.pp.origins import is_origin
from uc_bridge.r import installation
from uc_bridge.runtime.output import sha256

pytestmark = pytest.mark.filterwarnings("ignore:These files hold")

DATA = "IMvigor210CoreBiologies/data"


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data/imvigor210"


@pytest.fixture(scope="module")
def cohort(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    with tarfile.open(folder / "package.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(data / "cds_subset.RData", f"{DATA}/cds.RData")
        for name in ("fmone.RData", "human_gene_signatures.RData"):
            archive.add(data / name, f"{DATA}/{name}")
    fetched = ucb.datasets.imvigor210(folder / "package.tar.gz")
    assert [path.name for path in folder.iterdir()] == ["package.tar.gz"]
    ucb.io.write_cohort(fetched, folder / "cohort.h5ad")
    return ucb.io.load_cohort(folder / "cohort.h5ad")


def test_counts_and_lengths_equal_the_tables(cohort, data):
    counts = pd.read_csv(data / "counts_192.tsv.gz", sep="\t", index_col=0)
    counts = counts[counts.index.notna()]  # The rebuilt object lacks the row with no symbol.
    genes = pd.read_csv(data / "genes.csv.gz").dropna(subset="symbol")
    ours = cohort.to_df("counts").T
    pd.testing.assert_series_equal(ours.sum(), counts[ours.columns].sum(), check_dtype=False)
    single = cohort.var[~cohort.var["source_id"].str.contains(";")]
    known = genes.set_index(genes["entrez_id"].astype(str)).loc[single["source_id"]]
    assert len(known) > 9900
    assert (single["length"].to_numpy() == known["length"]).all()
    assert (ours.loc[single.index].to_numpy() == counts.loc[known["symbol"], ours.columns]).all(
        None
    )


def test_outcomes_equal_the_table(cohort, data):
    table = pd.read_csv(data / "clinical.csv", index_col=0).loc[cohort.obs_names]
    obs = cohort.obs
    assert obs["recist"].cat.categories.tolist() == ["CR", "PR", "SD", "PD"]
    assert obs["recist"].tolist() == table["Best.Confirmed.Overall.Response"].tolist()
    assert obs["os_months"].tolist() == pytest.approx(table["os"].tolist())
    assert obs["os_event"].tolist() == table["censOS"].tolist()
    assert obs["patient"].tolist() == table["ANONPT_ID"].astype(str).tolist()


def test_mutations_and_signatures(cohort):
    assert cohort.obs["sequenced"].sum() == 154
    sets = cohort.uns["gene_sets"]
    assert (len(sets), list(sets["FGFR3 related"])) == (20, ["FGFR3", "TP63", "WNT7B"])


def test_it_is_known_as_an_origin_by_name_and_by_samples(cohort):
    assert info(cohort).name == "imvigor210"
    renamed = cohort[:3].copy()
    set_info(renamed, replace(info(cohort), name="other"))
    assert is_origin(renamed, "imvigor210")


def test_the_installed_package_is_not_downloaded(data, tmp_path, monkeypatch, server):
    (tmp_path / DATA).mkdir(parents=True)
    (tmp_path / DATA / "cds.RData").symlink_to(data / "cds_subset.RData")
    r = installation.find()
    with_package = replace(r, libraries=(*r.libraries, tmp_path))
    monkeypatch.setattr(installation, "find", lambda: with_package)
    cohort = ucb.datasets.imvigor210()
    assert (cohort.n_obs, server.requests) == (192, [])
    assert "No mutations: fmone.RData is not beside cds.RData." in info(cohort).log


def test_a_download_must_have_the_known_checksum(publish, monkeypatch):
    monkeypatch.setattr(reader, "PACKAGE", "NotInstalled")
    folder = "research-pub.gene.com/IMvigor210CoreBiologies/packageVersions"
    publish(f"{folder}/IMvigor210CoreBiologies_1.0.0.tar.gz", "something else")
    with pytest.raises(UcBridgeError, match=r"checksum.*path="):
        ucb.datasets.imvigor210()


def test_a_second_source_serves_only_the_pinned_files(publish, data, monkeypatch):
    monkeypatch.setattr(reader, "PACKAGE", "NotInstalled")
    folder = find("imvigor210").remote("counts").url.partition("://")[2].rpartition("/")[0]
    for name in ("fmone.RData", "human_gene_signatures.RData"):
        publish(f"{folder}/{name}", (data / name).read_bytes())
    counts = publish(f"{folder}/cds.RData", (data / "cds_subset.RData").read_bytes())
    with pytest.raises(UcBridgeError, match=r"(?s)404.*checksum.*save it as cds.RData.*path="):
        ucb.datasets.imvigor210()
    pinned = find("imvigor210").files["counts"]
    monkeypatch.delitem(pinned, "git_blob")
    monkeypatch.setitem(pinned, "sha256", sha256(counts))
    cohort = ucb.datasets.imvigor210()
    assert (cohort.n_obs, cohort.obs["sequenced"].sum()) == (192, 154)
    assert len(cohort.uns["gene_sets"]) == 20


@pytest.mark.parametrize(
    ("names", "kind", "message"),
    [
        (["../data/cds.RData"], tarfile.REGTYPE, "points outside"),
        (["/data/cds.RData"], tarfile.REGTYPE, "points outside"),
        ([f"{DATA}/cds.RData"], tarfile.SYMTYPE, "is a link"),
        ([f"{DATA}/cds.RData"], tarfile.LNKTYPE, "is a link"),
        ([f"{DATA}/cds.RData"] * 2, tarfile.REGTYPE, "twice"),
        (["../stray.txt"], tarfile.REGTYPE, "holds no data/cds.RData"),
    ],
)
def test_a_bad_tarball_writes_nothing(tmp_path, monkeypatch, names, kind, message):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with tarfile.open(tmp_path / "package.tar.gz", "w:gz") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "elsewhere"
            archive.addfile(member, io.BytesIO())
    with pytest.raises(InputError, match=message):
        ucb.datasets.imvigor210(tmp_path / "package.tar.gz")
    assert list(scratch.iterdir()) == []


def test_a_file_that_is_no_tarball(tmp_path):
    (tmp_path / "package.tar.gz").write_text("<html>")
    with pytest.raises(InputError, match=r"Cannot unpack.*whole tarball"):
        ucb.datasets.imvigor210(tmp_path / "package.tar.gz")

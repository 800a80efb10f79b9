import gzip
import tarfile

import pandas as pd
import pytest

from tests.io.expression.made_up import COUNTS, assert_holds
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

TABLE = COUNTS.iloc[:, :4]
CONTROLS = {"POS_A(128)": "Positive", "NEG_A(0)": "Negative", "Ki-67|P46013": "PROTEIN"}
PROBES = pd.concat([TABLE, pd.DataFrame(9, list(CONTROLS), TABLE.columns)])
PROBES = PROBES.rename({"CD3E": "CD3e", "HAVCR2": "HAVCR2/TIM3"})
CLASSES = ["Housekeeping", *["Endogenous"] * 31, *CONTROLS.values()]


def rcc(sample):
    rows = zip(CLASSES, PROBES.index, PROBES[sample], strict=True)
    return (
        "<Header>\nFileVersion,2.0\n</Header>\n\n"
        f"<Sample_Attributes>\nID,tube {sample}\n</Sample_Attributes>\n\n"
        "<Code_Summary>\nCodeClass,Name,Accession,Count\n"
        + "".join(f"{kind},{name},NM_1.1,{count}\n" for kind, name, count in rows)
        + "</Code_Summary>\n"
    )


def test_a_folder_of_lanes_is_a_cohort_that_joins_by_file_or_by_id(tmp_path):
    for sample in TABLE:
        (tmp_path / f"{sample}.RCC").write_text(rcc(sample), newline="\r\n")
    assert_holds(read_cohort(tmp_path), TABLE)
    assert_holds(read_cohort(tmp_path / "P01.RCC"), TABLE[["P01"]])
    for table in (TABLE.add_prefix("tube "), TABLE.add_suffix(".RCC")):
        assert_holds(read_cohort(tmp_path, clinical=pd.DataFrame({"id": table.columns})), table)


def test_geos_archive_joins_by_accession(tmp_path):
    accessions = [f"GSM70{at}" for at in range(4)]
    with tarfile.open(tmp_path / "GSE1_RAW.tar", "w") as tar:
        for accession, sample in zip(accessions, TABLE, strict=True):
            file = tmp_path / f"{accession}_run_{sample}.RCC.gz"
            file.write_bytes(gzip.compress(rcc(sample).encode()))
            tar.add(file, file.name)
    cohort = read_cohort(tmp_path / "GSE1_RAW.tar", clinical=pd.DataFrame({"id": accessions}))
    assert_holds(cohort, TABLE.set_axis(accessions, axis=1))


@pytest.mark.parametrize(
    ("text", "message"),
    [(rcc("P01")[:400], "cut short"), (rcc("P01").replace("genous", "genous1s"), "eight samples")],
)
def test_a_lane_that_is_not_one_whole_sample_is_refused(tmp_path, text, message):
    (tmp_path / "a.RCC").write_text(text)
    with pytest.raises(InputError, match=message):
        read_cohort(tmp_path / "a.RCC")


def export(**described):
    columns = pd.DataFrame(described | {"Acc": [f"NM_{at}.1" for at in range(35)]})
    return columns.join(PROBES.reset_index(drop=True)).to_csv(index=False)


EXPORTS = {
    "class first": export(Klasse=CLASSES, Sonde=PROBES.index),
    "with statistics": export(
        **{
            "Probe Name": PROBES.index,
            "Class Name": CLASSES,
            "Avg Count": PROBES.mean(axis=1).array,
        }
        | {"Max Count": PROBES.max(axis=1).array}
    ),
    "under the lanes' attributes": "File name,,,P01,P02,P03,P04\nOwner,,,a,a,a,a\n"
    "FOV count,,,555,555,555,555\nReporter Counts\nCode Class,Name,Accession,,,,\n"
    + export(a=CLASSES, b=PROBES.index).split("\n", 1)[1],
}


@pytest.mark.parametrize("form", EXPORTS)
def test_an_exported_table_gives_its_genes_alone(tmp_path, form):
    (tmp_path / "x.csv").write_text(EXPORTS[form])
    assert_holds(read_cohort(tmp_path / "x.csv"), TABLE)


def test_controls_are_known_by_name_too():
    assert_holds(read_cohort(TABLE.T.assign(**{"POS_A.128.": 900, "NEG_B": 3})), TABLE)

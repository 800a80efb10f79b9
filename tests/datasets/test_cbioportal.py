import hashlib
import io
import tarfile

import numpy as np
import pandas as pd
import pytest

from uc_bridge import datasets
from uc_bridge.cohort import info
from uc_bridge.errors import InputError, UcBridgeError
from uc_bridge.pp.origins import from_origin

POINTERS = "raw.githubusercontent.com/cBioPortal/datahub/master/public"
CLINICAL = {
    "data_clinical_patient.txt": "#Patient\tMonths\tStatus\nPATIENT_ID\tOS_MONTHS\tOS_STATUS\n"
    "A\t3.5\t1:DECEASED\nB\t20\t0:LIVING\n",
    "data_clinical_sample.txt": "PATIENT_ID\tSAMPLE_ID\nA\tA-1\nB\tB-1\n",
}
VALUES = "Hugo_Symbol\tEntrez_Gene_Id\tA-1\tB-1\nCD8A\t925\t3\t7\nGZMB\t3002\t1.5\t15\n"


@pytest.fixture
def study(publish):
    """Publish a study's archive, and a Git LFS pointer for each of its data files."""

    def put(name, files, listed=None):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as tar:
            for file, text in files.items():
                member = tarfile.TarInfo(f"{name}/{file}")
                member.size = len(text.encode())
                tar.addfile(member, io.BytesIO(text.encode()))
        for file, text in (files if listed is None else listed).items():
            digest = hashlib.sha256(text.encode()).hexdigest()
            publish(f"{POINTERS}/{name}/{file}", f"version 1\noid sha256:{digest}\nsize 1\n")
        return publish(f"datahub.assets.cbioportal.org/{name}.tar.gz", packed.getvalue())

    return put


def test_a_study_is_checked_once_and_then_opens_offline(study, server):
    files = {"data_mrna_seq_tpm.txt": VALUES, "data_mrna_seq_tpm_zscores.txt": "unread"}
    files["data_mutations.txt"] = (
        "Hugo_Symbol\tVariant_Classification\tTumor_Sample_Barcode\nTP53\tMissense_Mutation\tB-1\n"
    )
    study("blca_x", CLINICAL | files)
    cohort = datasets.fetch("cBioPortal:blca_x")
    assert cohort[:, "CD8A"].X.ravel().tolist() == [2, 3]
    assert cohort.obs["os_event"].tolist() == [1, 0]
    assert cohort.obs.loc["B-1", "mutation_load"] == 1
    assert any("have the SHA-256" in line for line in info(cohort).log)
    server.requests.clear()
    assert datasets.fetch("cbioportal:blca_x").n_obs == 2
    assert server.requests == []


def test_a_file_that_differs_from_the_listed_one_is_refused_and_not_kept(study):
    files = CLINICAL | {"data_mrna_seq_tpm.txt": VALUES}
    study("blca_x", files | {"data_mrna_seq_tpm.txt": VALUES.replace("\t7", "\t9")}, listed=files)
    with pytest.raises(UcBridgeError, match=r"data_mrna_seq_tpm.txt does not have the SHA-256"):
        datasets.fetch("cbioportal:blca_x")
    study("blca_x", files)
    assert datasets.fetch("cbioportal:blca_x")["B-1", "CD8A"].X.item() == 3


def test_the_description_overrules_a_file_that_is_named_after_tpm(study):
    meta = "profile_name: mRNA expression (log TPM)\ndata_filename: data_mrna_seq_tpm.txt\n"
    study("mel_x", CLINICAL | {"data_mrna_seq_tpm.txt": VALUES, "meta_mrna_seq_tpm.txt": meta})
    assert datasets.fetch("cbioportal:mel_x")[:, "CD8A"].X.ravel().tolist() == [3, 7]


def test_of_several_profiles_the_user_names_one(study):
    files = {"data_mrna_seq_tpm.txt": VALUES, "data_mrna_agilent_microarray.txt": VALUES}
    study("two", CLINICAL | files)
    with pytest.raises(InputError, match="cbioportal:two:mrna_seq_tpm"):
        datasets.fetch("cbioportal:two")
    assert info(datasets.fetch("cbioportal:two:mrna_seq_tpm")).unit == "tpm"


def test_a_study_with_no_expression_and_no_listed_digests(study, tmp_path):
    archive = study("bare", CLINICAL, listed={})
    cohort = datasets.fetch("cbioportal:bare")
    assert cohort.shape == (2, 0)
    assert any(line.startswith("Not checked") for line in info(cohort).log)
    for path in (archive, archive.parent):
        assert datasets.fetch("cbioportal:bare", path=path).shape == (2, 0)


def test_a_page_in_place_of_the_archive(publish):
    publish("datahub.assets.cbioportal.org/gone.tar.gz", "<html>")
    with pytest.raises(UcBridgeError, match="not a whole archive"):
        datasets.fetch("cbioportal:gone")


def test_iatlas_has_the_patients_of_imvigor210(study, shared):
    folder = shared / "data/formats/cbioportal_imvigor210"
    files = {file.name: file.read_text() for file in folder.iterdir()}
    samples = pd.read_csv(folder / "data_clinical_sample.txt", sep="\t")["SAMPLE_ID"]
    values = np.random.default_rng(0).lognormal(3, 1, (3, len(samples)))
    genes = pd.Index(["CD8A", "CXCL9", "IGHG1"], name="Hugo_Symbol")
    files["data_mrna_seq_tpm.txt"] = pd.DataFrame(values, genes, samples).to_csv(sep="\t")
    study("blca_iatlas_imvigor210_2017", files)
    cohort = datasets.fetch("cbioportal:blca_iatlas_imvigor210_2017")
    assert (cohort.n_obs, cohort.obs["responder"].sum(), info(cohort).unit) == (347, 68, "tpm")
    assert all(from_origin(cohort, "imvigor210"))

import pandas as pd
import pytest

from tests.io.expression.made_up import COUNTS, GENES, assert_holds
from uc_bridge.io import read_cohort

ESTIMATED = COUNTS.iloc[:, :3] + 0.25
TPM = ESTIMATED / ESTIMATED.sum() * 1e6


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "star_salmon" / "featurecounts").mkdir(parents=True)
    (folder / "P01.featureCounts.txt").write_text(
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\tP01.bam\nprotein_coding\t1\t1\t9\t+\t9\t70\n"
    )
    transcripts = GENES["ensembl"].str.replace("G", "T")
    tx2gene = pd.concat([transcripts, GENES["ensembl"], GENES["symbol"]], axis=1)
    tx2gene.to_csv(folder.parent / "tx2gene.tsv", sep="\t", index=False, header=False)
    for sample in ESTIMATED:
        (folder.parent / sample).mkdir()
        columns = {"Name": transcripts, "EffectiveLength": 800, "TPM": TPM[sample].array}
        quant = pd.DataFrame(columns | {"NumReads": ESTIMATED[sample].array})
        quant.to_csv(folder.parent / sample / "quant.sf", sep="\t", index=False)
    return folder.parent


def test_the_samples_files_are_summed_by_the_folders_own_map(folder):
    assert_holds(read_cohort(folder), ESTIMATED)
    assert_holds(read_cohort(folder, genes=folder / "tx2gene.tsv"), ESTIMATED)


@pytest.mark.parametrize("quantifier", ["star_salmon", "salmon", "star_rsem"])
def test_the_merged_tables_bring_counts_and_tpm(folder, quantifier):
    folder = folder.rename(folder.with_name(quantifier))
    program = quantifier.removeprefix("star_")
    for name, table in (("counts", ESTIMATED * 2), ("tpm", TPM), ("counts_scaled", ESTIMATED)):
        table = table.reset_index(names="gene_name").set_axis(GENES["ensembl"].rename("gene_id"))
        if program == "rsem":
            table = table.rename(columns={"gene_name": "transcript_id(s)"})
            table["transcript_id(s)"] = table.index.str.replace("G", "T") + ",ENST00000000001"
        table.to_csv(folder / f"{program}.merged.gene_{name}.tsv", sep="\t")
    for source in (folder, folder.parent, folder / f"{program}.merged.gene_counts.tsv"):
        cohort = read_cohort(source)
        assert_holds(cohort, ESTIMATED * 2)
        pd.testing.assert_frame_equal(cohort.to_df("tpm").T, TPM)

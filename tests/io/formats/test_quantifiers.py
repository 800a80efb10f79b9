import gzip

import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

# Transcript, gene, effective length, and each sample's count and TPM. GZMB is silent in one sample
# and TP53 in all, which are the two cases in which tximport has to make a length up.
TRANSCRIPTS = pd.DataFrame(
    [
        ("T1.1", "CD8A", 900.5, 10.5, 80.25, 7, 300000, 100000, 10),
        ("T2.3", "CD8A", 2100, 30, 0, 9, 200000, 0, 20),
        ("T3.1", "GZMB", 500, 200, 0, 55, 499000, 0, 999000),
        ("T4.1", "TP53", 1500, 0, 0, 0, 0, 0, 0),
        ("T5.2", "TP53", 700, 0, 0, 0, 0, 0, 0),
        ("T6.1", None, 300, 1, 2, 3, 1000, 900000, 970),
    ],
    columns=["tx", "gene", "length", "a", "b", "c", "tpm_a", "tpm_b", "tpm_c"],
)
MAP = TRANSCRIPTS[["tx", "gene"]].dropna()
LAYOUTS = {
    "kallisto": ("abundance.tsv", ["target_id", "length", "eff_length", "est_counts", "tpm"]),
    "salmon": ("quant.sf", ["Name", "Length", "EffectiveLength", "NumReads", "TPM"]),
}
HTSEQ = "CD8A\t{}\nGZMB\t20\n__no_feature\t900\n__ambiguous\t5\n"


def quantify(folder, program, names=TRANSCRIPTS["tx"]):
    file, header = LAYOUTS[program]
    for shift, sample in enumerate("abc"):
        (folder / sample).mkdir(parents=True)
        table = TRANSCRIPTS.assign(tx=names, effective=TRANSCRIPTS["length"] - 40 * shift)
        table = table[["tx", "length", "effective", sample, f"tpm_{sample}"]]
        table.to_csv(folder / sample / file, sep="\t", index=False, header=header)
        (folder / sample / "run_info.json").write_text("{}")
    return folder


def assert_equal_to_tximport(folders, tx2gene):
    cases = ", ".join(f'{program} = "{folder}"' for program, folder in folders.items())
    expected = rscript(
        f"""
        folders <- c({cases})
        unlist(lapply(setNames(nm = names(folders)), function(type) {{
          files <- Sys.glob(file.path(folders[[type]], "*", "[aq]*"))
          names(files) <- basename(dirname(files))
          tximport::tximport(
            files, type, tx2gene = read.csv("{tx2gene}"), dropInfReps = TRUE
          )[c("counts", "abundance", "length")]
        }}), recursive = FALSE)
        """
    )
    for program, folder in folders.items():
        cohort = read_cohort(folder, genes=tx2gene)
        # Rows whose symbols have since been merged are summed on both sides.
        gene_of = cohort.var["source_id"].str.split(";").explode()
        gene_of = pd.Series(gene_of.index, gene_of.to_numpy())
        for layer, name in (("counts", "counts"), ("tpm", "abundance")):
            table = expected[f"{program}.{name}"]
            assert set(table.index) == set(gene_of.index)
            table = table.groupby(gene_of).sum().loc[cohort.var_names, cohort.obs_names]
            np.testing.assert_allclose(cohort.layers[layer], table.T, rtol=1e-12)
        single = cohort.var[~cohort.var["source_id"].str.contains(";")]
        lengths = expected[f"{program}.length"].mean(axis=1)[single["source_id"]]
        np.testing.assert_allclose(single["length"], lengths, rtol=1e-12)


def test_kallisto_and_salmon_equal_tximport(tmp_path):
    MAP.to_csv(tmp_path / "map.csv", index=False)
    folders = {program: quantify(tmp_path / program, program) for program in LAYOUTS}
    assert_equal_to_tximport(folders, tmp_path / "map.csv")


def test_real_kallisto_and_salmon_output_equals_tximport(shared):
    formats = shared / "data/formats"
    assert_equal_to_tximport({name: formats / name for name in LAYOUTS}, formats / "tx2gene.csv")


@pytest.mark.parametrize(
    "text",
    [
        MAP.to_csv(index=False, header=False, sep="\t"),
        MAP[["gene", "tx"]].to_csv(index=False),
        MAP.assign(tx=MAP["tx"].str[:2]).to_csv(),
        pd.concat([MAP, MAP]).to_csv(index=False, sep=";"),
    ],
    ids=["no header", "genes first", "no versions", "repeated rows"],
)
def test_the_map_may_come_in_any_form(tmp_path, text):
    (tmp_path / "map.txt").write_text(text)
    cohort = read_cohort(quantify(tmp_path / "run", "salmon"), genes=tmp_path / "map.txt")
    assert cohort.to_df("counts").loc["a"].to_dict() == {"CD8A": 40.5, "GZMB": 200, "TP53": 0}


def test_gencode_names_need_no_map(tmp_path):
    ids = {"CD8A": "ENSG00000153563.16", "GZMB": "ENSG00000100453.14", "TP53": "ENSG00000141510.18"}
    genes = TRANSCRIPTS["gene"].fillna("TP53")
    names = TRANSCRIPTS["tx"] + "|" + genes.map(ids) + "|-|-|x-201|" + genes + "|9|protein_coding|"
    cohort = read_cohort(quantify(tmp_path, "kallisto", names))
    assert cohort.to_df("counts").loc["a"].to_dict() == {"CD8A": 40.5, "GZMB": 200, "TP53": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "holds transcripts.*genes="),
        ({"genes": MAP[:2]}, "covers 34% of the reads"),
        ({"genes": pd.concat([MAP, MAP.assign(gene="B2M")], ignore_index=True)}, "than one gene"),
        ({"genes": MAP, "unit": "fpkm"}, "holds counts and tpm, not fpkm"),
    ],
)
def test_transcripts_that_cannot_be_summed_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_cohort(quantify(tmp_path, "salmon"), **options)


def test_salmons_own_gene_table_needs_no_map(tmp_path):
    file = tmp_path / "quant.genes.sf"
    file.write_text("Name\tLength\tEffectiveLength\tTPM\tNumReads\nCD8A\t900\t750\t1e6\t12.5\n")
    cohort = read_cohort(file)
    assert (cohort.layers["counts"].item(), cohort.var["length"].item()) == (12.5, 750)


def test_rsem_genes_are_preferred_to_its_isoforms_and_equal_their_sum(tmp_path):
    measures = "length\teffective_length\texpected_count\tTPM\tFPKM\n"
    (tmp_path / "s1.genes.results").write_text(
        f"gene_id\ttranscript_id(s)\t{measures}CD8A\tT1,T2\t9\t175\t7.5\t1e6\t3\n"
    )
    (tmp_path / "s1.isoforms.results").write_text(
        f"transcript_id\tgene_id\t{measures}"
        "T1\tCD8A\t9\t100\t2\t250000\t1\nT2\tCD8A\t9\t200\t5.5\t750000\t2\n"
    )
    for source in (tmp_path, tmp_path / "s1.isoforms.results"):
        cohort = read_cohort(source)
        assert cohort.to_df("counts").to_dict() == {"CD8A": {"s1": 7.5}}
        assert (cohort.var["length"].item(), cohort.layers["tpm"].item()) == (175, 1e6)


def test_featurecounts_files_of_one_sample_each_are_gathered(tmp_path):
    for sample, count in (("0040", 3), ("0471", 8)):
        (tmp_path / f"{sample}.txt").write_text(
            f"# Program:featureCounts\nGeneid\tChr\tStart\tEnd\tStrand\tLength\t"
            f"star/{sample}Aligned.sortedByCoord.out.bam\nCD8A\t2\t10\t99\t-\t90\t{count}\n"
        )
        (tmp_path / f"{sample}.txt.summary").write_text("Status\tx.bam\nAssigned\t3\n")
    assert read_cohort(tmp_path).to_df("counts").to_dict() == {"CD8A": {"0040": 3, "0471": 8}}


def test_htseq_files_join_by_gene_and_lose_their_summary_rows(tmp_path):
    (tmp_path / "a.counts").write_text(HTSEQ.format(1))
    backwards = "".join(reversed(HTSEQ.format(2).splitlines(keepends=True)))
    (tmp_path / "b.counts.gz").write_bytes(gzip.compress(backwards.encode()))
    counts = read_cohort(tmp_path).to_df("counts")
    assert counts.to_dict("index") == {"a": {"CD8A": 1, "GZMB": 20}, "b": {"CD8A": 2, "GZMB": 20}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.counts", "", "b.counts.*empty, damaged"),
        ("b.counts", "CD8A\t1\nGZ", "b.counts.*empty, damaged"),
        ("b.counts", HTSEQ.format(1).replace("GZMB", "TP53"), "different genes"),
        ("quant.sf", "Name\tEffectiveLength\tTPM\tNumReads\nT1\t1\t1\t1\n", "another program"),
    ],
)
def test_no_sample_of_a_folder_is_lost_in_silence(tmp_path, name, text, message):
    (tmp_path / "a.counts").write_text(HTSEQ.format(1))
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_cohort(tmp_path)


def test_other_text_files_are_named_in_the_log(tmp_path):
    (tmp_path / "a.txt").write_text(HTSEQ.format(1))
    (tmp_path / "README.txt").write_text("Counted in May.\n")
    assert any("Passed over" in x and "README" in x for x in info(read_cohort(tmp_path)).log)

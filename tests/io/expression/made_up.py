"""A small cohort whose genes lie at different levels, as real ones do."""

import numpy as np
import pandas as pd

from uc_bridge.cohort import info

# Symbol, Entrez ID, and the digits of the Ensembl ID.
_LISTED = """
CD4:920:010610 CD8B:926:172116 CD3E:916:198851 CD19:930:177455 CD68:968:129226 FOXP3:50943:049768
CTLA4:1493:163599 TIGIT:201633:181847 HAVCR2:84868:135077 NKG7:4818:105374 CCL5:6352:271503
CXCL13:10563:156234 EGFR:1956:146648 ERBB2:2064:141736 PPARG:5468:132170 FOXA1:3169:129514
KRT14:3861:186847 KRT20:54474:171431 VIM:7431:026025 ZEB1:6935:148516 CDH1:999:039068
RB1:5925:139687 TP53:7157:141510 B2M:567:166710 HLA-B:3106:234745 TAP1:6890:168394
JAK2:3717:096968 PTEN:5728:171862 MYC:4609:136997 CDKN2A:1029:147889 UPK2:7379:110375
NECTIN4:81607:143217
"""
GENES = pd.DataFrame(
    [e.split(":") for e in _LISTED.split()], columns=["symbol", "entrez", "ensembl"]
)
GENES["ensembl"] = "ENSG00000" + GENES["ensembl"]
SAMPLES = [f"P{number:02}" for number in range(1, 17)]


def made_counts(seed=0, samples=SAMPLES):
    """Genes by samples."""
    rng = np.random.default_rng(seed)
    means = rng.lognormal(6, 1.8, (len(GENES), 1)) * rng.lognormal(
        0, 0.5, (len(GENES), len(samples))
    )
    return pd.DataFrame(rng.poisson(means + 5), GENES["symbol"].tolist(), samples)


COUNTS = made_counts()
LOGS = np.log2(COUNTS + 1).round(3)


def assert_holds(cohort, table):
    """The cohort has exactly this table's genes, samples and values."""
    found = cohort.to_df("counts" if "counts" in cohort.layers else None).T
    pd.testing.assert_frame_equal(found, table.astype(float), check_like=True, check_names=False)


def log(cohort):
    return "\n".join(info(cohort).log)

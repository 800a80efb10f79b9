"""A simulated trial with planted truth, for the demo and for tests."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import RECIST, Floats, Info, set_info
from uc_bridge.genes.signatures import signatures

_IMMUNE_SIGNATURES = ("tge8", "ifny", "cd8t", "ayers-expis", "davoli-is", "chemokines")
_CELL_CYCLE = """MKI67 CCNE1 CCNB1 CCNB2 CCNA2 CDK1 CDC20 BUB1 BUB1B AURKA AURKB PLK1 TOP2A
E2F1 E2F8 MCM2 MCM10 PCNA TYMS FOXM1 NUF2 NDC80 ESPL1 CDCA5 CDCA8 HJURP KIF4A MAD2L1
RFC4 DTL"""
_STROMA = "COL1A1 COL1A2 COL3A1 FAP PDGFRB POSTN TGFB1 TGFBR2 VIM FN1"
# What one standard deviation adds to a patient's benefit, beside noise of standard deviation 1.
_EFFECTS = {"immune": 0.6, "stromal": -0.4, "cell_cycle": 0.35, "tmb": 0.55, "ecog": -0.25}
_RECIST_SHARES = (0.09, 0.16, 0.2, 0.55)
_DISPERSION = 0.1
_SILENT_IN = {"M": ["XIST"], "F": ["RPS4Y1", "EIF1AY"]}


def simulate(
    n_patients: int = 200, n_genes: int = 1200, *, effect: float = 1.0, seed: int = 0
) -> AnnData:
    """A cohort of negative-binomial counts with RECIST, survival, TMB and clinical fields.

    Immune and cell-cycle programmes and TMB raise a patient's benefit; stroma and ECOG lower it.

    Parameters
    ----------
    n_patients
        The number of samples.
    n_genes
        The number of genes. They have real symbols as far as the signatures reach (about 1,000).
    effect
        Scales all the signal; 0 leaves none.
    seed
        The same seed gives the same cohort.

    Returns
    -------
    A cohort. `var["programme"]` and `obsm["planted"]` hold the truth.
    """
    rng = np.random.default_rng(seed)
    samples = pd.Index([f"SIM{seed}-{number:04d}" for number in range(1, n_patients + 1)])
    planted = pd.DataFrame(
        rng.normal(size=(n_patients, len(_EFFECTS))), index=samples, columns=list(_EFFECTS)
    )
    planted["benefit"] = effect * planted @ pd.Series(_EFFECTS)

    # Every seed draws on one biology, so a second cohort can validate the first.
    var = _genes(n_genes)
    activity = planted.reindex(columns=var["programme"], fill_value=0.0).to_numpy()
    log2_tpm = var["level"].to_numpy() + activity * var["loading"].to_numpy()
    log2_tpm += rng.normal(scale=0.5, size=log2_tpm.shape)
    reads_per_tpm = var["length"].to_numpy() / var["length"].mean()
    millions = rng.lognormal(np.log(25), 0.3, size=(n_patients, 1))
    expected = 2**log2_tpm * reads_per_tpm * millions
    counts = rng.poisson(rng.gamma(1 / _DISPERSION, expected * _DISPERSION)).astype(float)
    obs = _clinical(planted, rng)
    for sex, silent in _SILENT_IN.items():
        counts[np.ix_(obs["sex"] == sex, var.index.isin(silent))] = 0

    # The genes stand for part of a transcriptome, so they are scaled by its depth, not their sum.
    cohort = AnnData(
        np.log2(counts / millions + 1),
        obs=obs,
        var=var[["programme", "length"]],
        layers={"counts": counts, "tpm": counts / millions / reads_per_tpm},
        obsm={"planted": planted},
    )
    record = Info(
        name="simulated" if seed == 0 else f"simulated-{seed}",
        unit="counts",
        scale="log2-cpm",
        simulated=True,
        field_units={"tmb": "per-mb", "tnb": "per-mb"},
    )
    set_info(cohort, record)
    return cohort


def _genes(n_genes: int) -> pd.DataFrame:
    published = {name: each for name, each in signatures().items() if each.default}
    members = {
        "immune": [gene for name in _IMMUNE_SIGNATURES for gene in published[name].genes],
        "stromal": published["pan-f-tbrs"].genes + _STROMA.split(),
        "cell_cycle": _CELL_CYCLE.split(),
    }
    programme = {gene: name for name, genes in members.items() for gene in genes}
    # Short signatures first, so that a small cohort still covers them.
    by_size = sorted(published.values(), key=lambda signature: len(signature.genes))
    real = list(dict.fromkeys([*programme, *(gene for s in by_size for gene in s.genes)]))
    names = (real + [f"SIMGENE{number}" for number in range(n_genes - len(real))])[:n_genes]
    draws = np.random.default_rng([0, 1]).normal(size=(n_genes, 3))
    return pd.DataFrame(
        {
            "programme": pd.Categorical([programme.get(gene, "none") for gene in names]),
            "level": 4 + 1.5 * draws[:, 0],
            "loading": 0.8 + 0.15 * draws[:, 1],
            "length": np.round(2500 * np.exp(0.5 * draws[:, 2])),
        },
        index=names,
    )


def _clinical(planted: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    n = len(planted)
    benefit = planted["benefit"].to_numpy() + rng.normal(size=n)
    best_first = (-benefit).argsort().argsort()
    recist = np.searchsorted(np.cumsum(_RECIST_SHARES), (best_first + 0.5) / n)
    death = 11 * np.exp(0.6 * benefit) * rng.weibull(1.2, n)
    progression = death * rng.beta(2, 2, n)
    follow_up = rng.uniform(12, 36, n)
    tmb = 8 * np.exp(0.8 * planted["tmb"].to_numpy())

    def level(programme: str, cuts: list[float]) -> Floats:
        return np.digitize(0.6 * planted[programme] + rng.normal(0, 0.8, n), cuts).astype(float)

    return pd.DataFrame(
        {
            "patient": planted.index,
            "cancer": pd.Categorical(["urothelial"] * n),
            "recist": pd.Categorical.from_codes(recist, RECIST),
            "responder": pd.array(recist < 2, dtype="boolean"),
            "os_months": np.minimum(death, follow_up),
            "os_event": (death <= follow_up).astype(float),
            "pfs_months": np.minimum(progression, follow_up),
            "pfs_event": (progression <= follow_up).astype(float),
            "tmb": np.where(rng.random(n) < 0.15, np.nan, tmb.round(1)),
            "tnb": np.where(rng.random(n) < 0.25, np.nan, tmb * rng.lognormal(-2, 0.5, n)),
            "pdl1_ic": level("immune", [-0.5, 0.4]),
            "ecog": level("ecog", [-0.2, 1.6]),
            "liver_mets": (rng.random(n) < 0.28).astype(float),
            "sex": pd.Categorical(np.where(rng.random(n) < 0.78, "M", "F"), categories=["F", "M"]),
            "age": rng.normal(67, 9, n).round(),
        },
        index=planted.index,
    )

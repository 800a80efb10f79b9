"""Stand-ins for every source that the five papers read, for `rehearsal.py`.

Each has its source's size and layout. Clinical tables, gene lists and lengths are the real ones
where DATA has them, and are otherwise invented. Every expression value is simulated, with the
papers' findings planted in it, so no figure that comes from these files means anything.
"""

import gzip
import shutil
import subprocess
import tarfile
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.datasets.catalogue import find
from uc_bridge.genes.signatures import signatures
from uc_bridge.models.risk import WEIGHTS
from uc_bridge.papers.catalogue import IATLAS
from uc_bridge.tl.subtypes import MARKERS

CLASSES = {
    1: {"cell cycle": -1, "HLA": 1, "EMT": -1},
    2: {"HLA": -1, "FGFR3-CCND1": 1, "immune": -1},
    3: {"cell cycle": 1, "TGF-beta": -1},
    4: {"EMT": 1, "immune": 1, "TGF-beta": 1},
}
RESPONSE_GENES = """CXCL9 CXCL10 CXCL13 CD8A GZMB IFNG GNLY NCR1 LAG3 ITGAE GPR12 FOXN4 RTBDN MMP10
SH3TC1 KLRC2 KLRC3 KLRC4 IL21 IGHG1""".split()  # noqa: SIM905
OTHER_GENES = """CD274 CD80 CTLA4 PDCD1 CD69 NCOA3 HSP90AA1 EZH2 IL21R CD8B TBX21 TGFB1 CCL2 CCL3
IGHA1 IGHA2 CD19 MS4A1 BLK CD68 CD163 CD84 CD3G CD6 FOXP3 CPA3 TPSAB1 MS4A2 FPR1 CSF3R XCL1 CD209
CCL13 EOMES CD244""".split()  # noqa: SIM905
SIGNATURES = ["tge8", "ayers-expis", "tcell-inflamed", "cd8t", "tide-t-exhaust", "cyt", "ifny"]
# log2 counts per million at which the published score straddles its cut-off.
RISK_LEVELS = dict(zip(WEIGHTS, (8.4, -3.6, -2.6, -1.6, 7.4, -1.6, 2.4, 6.4), strict=True))
SMALL_GENES, SMALL_PATIENTS = 400, 60
# The samples and rows of each array series.
ARRAYS = {
    "GSE13507": ("GPL6102", 256, 43_148),
    "GSE120736": ("GPL10558", 145, 47_323),
    "GSE19915": ("GPL5186", 144, 36_288),
    "GSE32894": ("GPL6947", 308, 24_402),
    "GSE111636": ("GPL17586", 11, 70_523),
}
CONTROLLED = {"validation": (94, 22), "immotion150": (77, 15), "renal_validation": (58, 8)}
"""For each controlled-access role, its patients and responders."""

_WRITE_COUNTS = """
files <- commandArgs(TRUE)
suppressWarnings(load(files[1]))
replaced <- function(part, table) `attr<-`(attr(cds, part), "data", table)
counts <- as.matrix(read.delim(files[2], row.names = 1, check.names = FALSE))
samples <- read.csv(files[3], row.names = 1, stringsAsFactors = TRUE, na.strings = NULL)
samples <- type.convert(samples, as.is = FALSE, na.strings = "")
spelt <- names(attr(attr(cds, "phenoData"), "data"))
samples <- setNames(samples[make.names(spelt)], spelt)
attr(cds, "phenoData") <- replaced("phenoData", samples)
genes <- read.csv(files[4], na.strings = "")
attr(cds, "featureData") <- replaced("featureData", `rownames<-`(genes, genes$entrez_id))
attr(cds, "assayData") <- list2env(list(counts = counts))
save(cds, file = files[5], compression_level = 1)
"""


def mirrored(address: str) -> str:
    """Where a mirror keeps the file at `HOST/PATH?QUERY`."""
    path, mark, query = address.partition("?")
    return path + quote(mark + query, safe="")


def generator(name: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(str(name).encode()))


def tumours(names: pd.Index, responder: object = False, months: object = np.nan) -> pd.DataFrame:
    """What is planted in each tumour, by sample. `name` is the same wherever it was measured."""
    table = pd.DataFrame({"name": names, "responder": responder, "months": months}, index=names)
    table["hazard"] = (1 - 2 * table["months"].rank(pct=True)).fillna(0) * 1.7
    draws = np.array([generator(f"class {name}").random(2) for name in names])
    table["class"] = 1 + (4 * draws[:, 0]).astype(int)
    table.loc[(table["hazard"] < -0.8) & (draws[:, 1] < 0.5), "class"] = 1
    table.loc[table["responder"] & (draws[:, 1] < 0.5), "class"] = 3
    return table


@dataclass
class Sources:
    """Writes the public stand-ins under `folder/mirror`, and the rest under `folder/private`."""

    data: Path
    folder: Path
    small: bool

    def write(self) -> None:
        (self.folder / "private").mkdir(parents=True, exist_ok=True)
        self.imvigor210()
        self.iatlas()
        self.snyder()
        self.tcga()
        self.uromol()
        self.arrays()
        self.gse176307()
        self.gse91061()
        self.gene_sets()
        self.string()
        self.controlled_cohorts()
        self.easier()

    # The simulation.

    @cached_property
    def named(self) -> list[str]:
        """The genes that some claim needs."""
        lists = [*MARKERS.values(), *ucb.pp.immune_sets().values(), RESPONSE_GENES, OTHER_GENES]
        lists += [signatures()[name].genes for name in SIGNATURES]
        lists += [WEIGHTS, ucb.models.LogitDA49.weights().index]
        return sorted({gene for genes in lists for gene in genes})

    @cached_property
    def gencode(self) -> pd.DataFrame:
        genes = self.table("tcga_blca/genes.tsv.gz")
        genes["symbol"] = genes["symbol"].fillna(genes["gene"].str.partition(".")[0])
        return genes[genes["symbol"].isin(self.symbols)] if self.small else genes

    @cached_property
    def symbols(self) -> pd.Index:
        """Every simulated gene, with the named ones and then the coding ones first."""
        genes = self.table("tcga_blca/genes.tsv.gz").dropna(subset="symbol")
        coding = genes.loc[genes["biotype"] == "protein_coding", "symbol"]
        known = self.table("imvigor210/genes.csv.gz")["symbol"].dropna()
        coding = coding[coding.isin(known)].sample(frac=1, random_state=0)
        found = pd.Index([*self.named, *coding, *genes["symbol"], *known]).unique()
        return found[: len(self.named) + SMALL_GENES] if self.small else found

    @cached_property
    def effects(self) -> pd.DataFrame:
        """By gene: its log2 `level`, its `noise`, and how it follows each planted factor."""
        rng, count = generator("genes"), len(self.symbols)
        factors = ["responder", "hazard", "immune", *CLASSES]
        table = pd.DataFrame(0.0, self.symbols, factors)
        # As in tumours, about 18,000 genes pass a filter on expression.
        is_expressed = np.arange(count) < 18_000
        table["level"] = np.where(is_expressed, rng.normal(3.5, 2, count), rng.normal(-5, 2, count))
        table["noise"] = rng.uniform(0.3, 0.8, count)
        plain = self.symbols[len(self.named) :]
        size = 25 if self.small else 400
        for number, programmes in CLASSES.items():
            table.loc[plain[(number - 1) * size : number * size], number] = 2.5
            for programme, sign in programmes.items():
                table.loc[MARKERS[programme], number] = 2.0 * sign
        table.loc[plain[4 * size : 5 * size], "responder"] = 0.6
        table.loc[plain[5 * size : 9 * size], ["immune", "hazard"]] = 0.6, -0.2
        weights = ucb.models.LogitDA49.weights()
        table.loc[weights.index, "responder"] = 0.5 * np.sign(weights)
        table.loc[RESPONSE_GENES, "responder"] = 0.8
        table.loc[[*MARKERS["immune"], *OTHER_GENES], ["immune", "hazard"]] = 0.8, -0.3
        leukocyte = sorted({gene for genes in ucb.pp.immune_sets().values() for gene in genes})
        table.loc[leukocyte] = 0.0
        table.loc[leukocyte, ["immune", "noise"]] = 1.3, 0.25
        table.loc[list(WEIGHTS), "hazard"] = 0.4 * np.sign(list(WEIGHTS.values()))
        table["level"] += np.log2(1e6 / np.exp2(table["level"]).sum())
        table.loc[self.named, "level"] = rng.normal(5, 1, len(self.named))
        table.loc[list(RISK_LEVELS), "level"] = list(RISK_LEVELS.values())
        return table

    def abundance(self, samples: pd.DataFrame, symbols: pd.Series, source: str) -> np.ndarray:
        """Each row's share of a million in each sample. An unknown symbol is hardly expressed."""
        effects = self.effects
        own = np.array([generator(name).normal(size=1 + len(effects)) for name in samples["name"]])
        log = own[:, 1:] * effects["noise"].to_numpy() + effects["level"].to_numpy()
        planted = {"immune": own[:, 0], "responder": samples["responder"]}
        planted |= {"hazard": samples["hazard"]} | {n: samples["class"] == n for n in CLASSES}
        log += np.array(list(planted.values()), dtype=float).T @ effects[list(planted)].T.to_numpy()
        rows = self.symbols.get_indexer(symbols)
        log = np.where(rows >= 0, log[:, rows], -7).T
        # Snyder's biopsies are other pieces of the trial's tumours, and far from copies.
        spread = 0.7 if source == "snyder" else 0.15
        amounts = np.exp2(log + generator(source).normal(0, spread, log.shape))
        return amounts * 1e6 / amounts.sum(axis=0)

    def counts(self, samples: pd.DataFrame, symbols: pd.Series, source: str) -> pd.DataFrame:
        rng = generator(f"reads of {source}")
        millions = rng.uniform(30, 60, len(samples))
        reads = rng.poisson(self.abundance(samples, symbols, source) * millions)
        return pd.DataFrame(reads, columns=samples.index)

    def per_million(self, samples: pd.DataFrame, symbols: pd.Series, source: str) -> pd.DataFrame:
        reads = self.counts(samples, symbols, source)
        return (reads * 1e6 / reads.sum()).round(4)

    def invented(self, prefix: str, count: int, responders: int = 0) -> pd.DataFrame:
        """Patients of a source whose clinical table is not at hand."""
        size = min(count, SMALL_PATIENTS) if self.small else count
        rng, names = generator(prefix), pd.Index([f"{prefix}{n:04d}" for n in range(1, size + 1)])
        responder = rng.permutation(size) < max(responders * size // count, min(responders, 14))
        table = tumours(names, responder, rng.exponential(40, size).round(1) + 1)
        table["event"] = rng.random(size) < np.where(table["class"] == 3, 0.8, 0.4)
        table["stage"] = rng.choice(["Ta", "T1", "T2"], size, p=[0.45, 0.3, 0.25])
        return table

    # Files.

    def table(self, name: str, **options: object) -> pd.DataFrame:
        return pd.read_csv(self.data / name, sep="," if ".csv" in name else "\t", **options)

    def some(self, table: pd.DataFrame, count: int = SMALL_PATIENTS) -> pd.DataFrame:
        return table.sample(count, random_state=0).sort_index() if self.small else table

    def rows(self, count: int) -> pd.Series:
        """The symbols of a platform with that many rows, of which some repeat a gene."""
        return pd.Series(self.symbols if self.small else np.resize(self.symbols[:25_000], count))

    def path(self, url: str) -> Path:
        path = self.folder / "mirror" / mirrored(url.partition("://")[2])
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def publish(self, dataset: str, role: str, text: str, platform: str = "") -> None:
        remote = find(dataset).remote(role, platform)
        self.put(self.path(remote.url), text, packed=remote.name.endswith(".gz"))

    def pack(self, folder: Path, name: str, url: str) -> None:
        with tarfile.open(self.path(url), "w:gz", compresslevel=1) as archive:
            archive.add(folder, name)
        shutil.rmtree(folder)

    @staticmethod
    def put(path: Path, text: str, *, packed: bool = False) -> None:
        path.write_bytes(gzip.compress(text.encode(), 1) if packed else text.encode())

    # IMvigor210, and the cohort that shares its patients.

    @cached_property
    def trial(self) -> pd.DataFrame:
        table = self.table("imvigor210/clinical.csv", index_col=0, keep_default_na=False, dtype=str)
        table = table.mask(table == "NA")
        if not self.small:
            return table
        # PRIMUS holds out 41 immune deserts whose response is known.
        is_desert = (table["Immune.phenotype"] == "desert") & table["binaryResponse"].notna()
        return pd.concat([self.some(table[is_desert], 44), self.some(table[~is_desert], 56)])

    @cached_property
    def trial_tumours(self) -> pd.DataFrame:
        responder = self.trial["binaryResponse"] == "CR/PR"
        return tumours(self.trial.index, responder, self.trial["os"].astype(float))

    def imvigor210(self) -> None:
        genes = self.table("imvigor210/genes.csv.gz")
        genes = genes[genes["symbol"].isin(self.symbols)] if self.small else genes
        counts = self.counts(self.trial_tumours, genes["symbol"], "genentech")
        package = self.folder / "IMvigor210CoreBiologies"
        (package / "data").mkdir(parents=True, exist_ok=True)
        tables = [package / name for name in ("counts.tsv", "samples.csv", "genes.csv")]
        counts.set_axis(genes["entrez_id"]).to_csv(tables[0], sep="\t")
        self.trial.to_csv(tables[1])
        genes.to_csv(tables[2], index=False)
        real = self.data / "imvigor210"
        files = [real / "cds_subset.RData", *tables, package / "data" / "cds.RData"]
        subprocess.run(["Rscript", "-e", _WRITE_COUNTS, *files], check=True, capture_output=True)
        for name in ("fmone.RData", "human_gene_signatures.RData"):
            shutil.copyfile(real / name, package / "data" / name)
        self.pack(
            package / "data", f"{package.name}/data", find("imvigor210").remote("expression").url
        )
        shutil.rmtree(package)

    def iatlas(self) -> None:
        """The same tumours under their patients' numbers, with the immunoglobulin genes."""
        samples = self.trial_tumours.set_axis(self.trial["ANONPT_ID"])
        samples = samples[~samples.index.duplicated()]
        symbols = self.gencode["symbol"].drop_duplicates()
        tpm = self.per_million(samples, symbols, "iatlas").set_axis(symbols)
        files = {"data_mrna_seq_tpm.txt": tpm.to_csv(sep="\t", index_label="Hugo_Symbol")}
        for name in ("data_clinical_patient.txt", "data_clinical_sample.txt"):
            table = self.table(f"formats/cbioportal_imvigor210/{name}", dtype=str)
            files[name] = _tsv(table[table["PATIENT_ID"].isin(samples.index)])
        study = self.folder / IATLAS.partition(":")[2]
        study.mkdir(exist_ok=True)
        for name, text in files.items():
            self.put(study / name, text)
        self.pack(study, study.name, find(IATLAS).remote("archive").url)

    def snyder(self) -> None:
        clinical = self.table("snyder2017/clinical.csv", dtype={"patient_id": str})
        responder = clinical["Best Response RECIST 1.1"].isin(["CR", "PR"]).to_numpy()
        samples = tumours(pd.Index(clinical["patient_id"]), responder)
        # A patient with the sex and survival of one in the trial gets that patient's tumour.
        days = self.trial["os"].astype(float) * ucb.cohort.DAYS_PER_MONTH
        for _, row in clinical.iterrows():
            same = (self.trial["Sex"] == row["Sex"]) & ((days - row["OS in days"]).abs() < 1.5)
            same &= (self.trial["censOS"] == "1") == row["deceased"]
            if same.any() and same.idxmax() not in set(samples["name"]):
                samples.loc[row["patient_id"]] = self.trial_tumours.loc[same.idxmax()]
        symbols = self.gencode["symbol"].drop_duplicates().head(35_000)
        symbols = pd.Series([*dict.fromkeys([*self.named, *symbols])])
        counts = self.counts(samples, symbols, "snyder").set_axis(symbols.rename("gene_name"))
        long = (counts * 0.97).round(2).rename_axis(columns="patient_id").stack()
        self.publish("snyder2017", "expression", long.rename("est_counts").to_csv())
        burdens = ["missense_snv_count", "neoantigen_count"]
        table = clinical.drop(columns=burdens).assign(progressed_or_deceased=~responder)
        self.publish("snyder2017", "clinical", table.to_csv(index=False))
        table = clinical[["patient_id", *burdens]]
        self.publish("snyder2017", "burdens", table.to_csv(index=False))

    # The other public cohorts.

    def tcga(self) -> None:
        clinical = self.some(self.table("tcga_blca/clinical.tsv", index_col=0), 90)
        months = clinical["cdr_os_days"].where(clinical["cdr_os_event"] == 1, lambda d: d + 700)
        samples = tumours(clinical.index, months=months)
        normal = tumours(clinical.index[:19].str.replace("-01A", "-11A"))
        counts = self.counts(pd.concat([samples, normal]), self.gencode["symbol"], "tcga")
        logged = np.log2(counts + 1).round(6).set_axis(self.gencode["gene"])
        self.publish("tcga-blca", "expression", logged.to_csv(sep="\t", index_label="Ensembl_ID"))
        probes = self.gencode[["gene", "symbol"]].set_axis(["id", "gene"], axis=1)
        self.publish("tcga-blca", "genes", _tsv(probes.assign(chrom="chr1")))
        table = {
            "sample": clinical.index.str[:15],
            "_PATIENT": clinical["patient"],
            "cancer type abbreviation": "BLCA",
            "age_at_initial_pathologic_diagnosis": clinical["age"],
            "gender": clinical["sex"],
            "ajcc_pathologic_tumor_stage": "Stage " + clinical["stage"],
            "histological_grade": clinical["grade"],
        }
        for name in ("OS", "DSS", "PFI"):
            table[name] = clinical[f"cdr_{name.lower()}_event"].astype("Int64")
            table[f"{name}.time"] = clinical[f"cdr_{name.lower()}_days"].astype("Int64")
        self.publish("tcga-blca", "clinical", _tsv(pd.DataFrame(table)))
        columns = ["Tumor_Sample_Barcode_full", "Hugo_Symbol", "Variant_Classification"]
        calls = self.table("tcga_blca/mutations.maf.gz", usecols=columns)[columns]
        calls = calls.set_axis(["sample", "gene", "effect"], axis=1)
        calls["sample"] = calls["sample"].str[:16]
        calls = calls[calls["sample"].isin(clinical.index)]
        self.publish("tcga-blca", "mutations", _tsv(calls))

    def uromol(self) -> None:
        samples = self.invented("U", 476)
        genes = self.gencode[self.gencode["symbol"].isin(self.symbols[:42_000])].head(43_204)
        fpkm = (self.per_million(samples, genes["symbol"], "uromol") / 3).round(4)
        described = {"tracking_id": genes["gene"], "gene.type": genes["biotype"]}
        described |= {"gene.status": "KNOWN", "gene.name": genes["symbol"]}
        table = pd.DataFrame(described).reset_index(drop=True).join(fpkm)
        self.publish("uromol", "expression", _tsv(table))
        sdrf = {
            "Source Name": samples.index,
            "Characteristics[disease staging]": samples["stage"].replace("T2", "T2-4"),
            "Characteristics[progression to T2+]": np.where(samples["event"], "yes", "no"),
            "Characteristics[progression free survival]": samples["months"],
            "Unit[time unit]": "month",
        }
        self.publish("uromol", "clinical", _tsv(pd.DataFrame(sdrf)))

    def arrays(self) -> None:
        real = self.some(self.table("gse13507/clinical.tsv", index_col=0), 80)
        months = real["survival_months"]
        samples = pd.concat([tumours(real.index, months=months), self.invented("GSM35", 91)])
        died = {0: "survival", 1: "death"}
        described = {
            "stage": real["tnm"],
            "grade": real["grade"],
            "survival month": months.round(2),
            "overall survival": real["os_event"].map(died),
            "cancer specific survival": real["css_event"].map(died),
            "biological source": "primary bladder cancer",
        }
        table = pd.DataFrame(described).reindex(samples.index)
        self.array("GSE13507", samples, table.fillna({"biological source": "normal bladder"}))

        for number, name in enumerate(list(ARRAYS)[1:], start=1):
            samples = self.invented(f"GSM9{number}", ARRAYS[name][1], responders=6)
            died = samples["event"].map({True: "yes", False: "no"})
            described = {
                "GSE120736": {"tumor stage": samples["stage"]},
                "GSE19915": {
                    "sample histology": "Urothelial carcinoma",
                    "tumor stage": samples["stage"],
                    "follow up time (months)": samples["months"],
                    "dead of disease": died.str.upper(),
                },
                "GSE32894": {
                    "tumor_stage": samples["stage"],
                    "time_to_dod_(months)": samples["months"],
                    "dod_event_(yes/no)": died,
                },
                "GSE111636": {
                    "treatment response": np.where(samples["responder"], "responder", "progressor")
                },
            }
            self.array(name, samples, pd.DataFrame(described[name], samples.index))

    def array(self, name: str, samples: pd.DataFrame, described: pd.DataFrame) -> None:
        platform, _, probes = ARRAYS[name]
        symbols = self.rows(probes)
        ids = pd.Index([f"ILMN_{1_000_000 + n}" for n in range(len(symbols))], name="ID")
        intensity = np.log2(20 * self.abundance(samples, symbols, name) + 100).round(4)
        values = pd.DataFrame(intensity, ids, samples.index)
        self.publish(name, "expression", _series_matrix(name, platform, described, values))
        table = pd.DataFrame({"Gene symbol": symbols.to_numpy()}, ids).to_csv(sep="\t")
        text = f"^Annotation\n!Annotation_platform = {platform}\n"
        text += f"!platform_table_begin\n{table}!platform_table_end\n"
        self.publish(name, "annotation", text, platform)

    def gse176307(self) -> None:
        real, dataset = self.data / "gse176307", find("GSE176307")
        shutil.copyfile(real / "sample_key.csv.gz", self.path(dataset.remote("key").url))
        matrix = dataset.remote("expression")
        shutil.copyfile(real / matrix.name, self.path(matrix.url))
        key = self.table("gse176307/sample_key.csv.gz", index_col=0).iloc[:, 0].dropna()
        runs = key.str.findall(r"[^,\s]+").explode()
        recist = self.table("gse176307/clinical.tsv", index_col=0)["recist"].reindex(runs.index)
        samples = tumours(pd.Index(runs), recist.isin(["CR", "PR"]).to_numpy())
        symbols = self.gencode["symbol"].drop_duplicates()
        tpm = self.per_million(samples, symbols, "baci").set_axis(symbols)
        self.publish("GSE176307", "tpm", tpm.to_csv(sep="\t", index_label=""))

    def gse91061(self) -> None:
        real = self.table("riaz2017/clinical.tsv")
        real.index = pd.Index([f"GSM{2_420_259 + n}" for n in range(len(real))])
        response = real["recist"].replace({"CR": "PRCR", "PR": "PRCR"})
        response = response.where(response.isin(["PRCR", "SD", "PD"]), "UNK")
        described = {"visit (pre or on treatment)": real["visit"], "response": response}
        table = pd.DataFrame(described | {"tissue": "melanoma"})
        empty = pd.DataFrame(columns=real.index)
        matrix = _series_matrix("GSE91061", "GPL9052", table, empty, titles=real["sample"])
        self.publish("GSE91061", "expression", matrix)
        genes = self.table("imvigor210/genes.csv.gz").dropna(subset="symbol")
        genes = genes[genes["symbol"].isin(self.symbols)]
        genes = genes[["entrez_id", "symbol", "length"]]
        genes.columns = pd.Index(["GeneID", "Symbol", "Length"])
        self.publish("GSE91061", "genes", _tsv(genes))
        counts = self.counts(tumours(real.index, response == "PRCR"), genes["Symbol"], "riaz")
        self.publish("GSE91061", "counts", counts.set_axis(genes["GeneID"]).to_csv(sep="\t"))

    # Gene sets and interactions.

    def gene_sets(self) -> None:
        """MSigDB's collections: the real Reactome, and invented sets under the papers' names."""
        rng, pool = generator("sets"), self.symbols[: 2 * len(self.named)]

        def invented(*names: str) -> str:
            return "".join("\t".join([n, "", *rng.choice(pool, 60, False)]) + "\n" for n in names)

        with gzip.open(self.data / "resources/reactome.gmt.gz", "rt") as file:
            reactome = [line.split("\t", 2) for line in file]
        spelt = pd.Series([line[0] for line in reactome]).str.upper().str.partition("%")[0]
        names = "REACTOME_" + spelt.str.replace(r"\W+", "_", regex=True).str.removeprefix(
            "REACTOME_"
        )
        real = {name: f"{name}\t\t{line[2]}" for name, line in zip(names, reactome, strict=True)}
        terms = ["MHC_CLASS_II_ANTIGEN_PRESENTATION", "ABERRANT_REGULATION_OF_MITOTIC_EXIT"]
        terms += ["CHEMOKINE_RECEPTORS_BIND_CHEMOKINES", "ADAPTIVE_IMMUNE_SYSTEM", "CELL_CYCLE"]
        collections = {
            "c2.cp.reactome": (
                invented(*(f"REACTOME_{term}" for term in terms))
                if self.small
                else "".join(real.values())
            ),
            "c2.cp.kegg_legacy": invented("KEGG_CELL_CYCLE", "KEGG_DNA_REPLICATION"),
            "c2.cp.wikipathways": invented("WP_TYPE_II_INTERFERON_SIGNALING"),
        }
        release = "https://data.broadinstitute.org/gsea-msigdb/msigdb/release/2024.1.Hs"
        for name, text in collections.items():
            self.put(self.path(f"{release}/{name}.v2024.1.Hs.symbols.gmt"), text)
        # What MSigDB and GO lack, and a user would get from WebGestalt, KEGG and CIBERSORT.
        private = self.folder / "private"
        self.put(private / "wikipathways_cancer.gmt", invented("Bladder cancer"))
        others = ["KEGG_HTLV_I_INFECTION", "KEGG_DNA_REPAIR", "LM22", "TGF_BETA_SIGNALING"]
        self.put(private / "other.gmt", invented(*others, "EXTERNAL_SIDE_OF_PLASMA_MEMBRANE"))

    def string(self) -> None:
        rng, genes = generator("string"), self.symbols[:19_699]
        proteins = np.array([f"9606.ENSP{number:011d}" for number in range(len(genes))], object)
        count = 8_000 if self.small else 13_700_000
        ends = rng.integers(len(genes), size=(2, count))
        first, second = (pd.Categorical.from_codes(end, proteins) for end in ends)
        score = (150 + rng.exponential(400 if self.small else 125, count)).clip(max=999).astype(int)
        links = pd.DataFrame({"protein1": first, "protein2": second, "combined_score": score})
        names = pd.DataFrame({"#string_protein_id": proteins, "preferred_name": genes})
        for kind, text in (("links", links.to_csv(sep=" ", index=False)), ("info", _tsv(names))):
            name = f"protein.{kind}.v12.0"
            path = self.path(f"https://stringdb-downloads.org/download/{name}/9606.{name}.txt.gz")
            self.put(path, text, packed=True)

    def easier(self) -> None:
        """A library with the tests' stand-ins for easier and the R packages that it reads."""
        tests = Path(__file__).parents[1] / "tests/r/adapters/easier"
        progeny = 'getModel <- function(...) matrix(1, 2, dimnames = list(c("CD8A", "PRF1")))'
        contents = {
            "easier": ("R/code.R", (tests / "stand_in.R").read_text()),
            "easierData": ("R/code.R", (tests / "stand_in_data.R").read_text()),
            "progeny": ("R/code.R", progeny),
            "quantiseqr": ("inst/extdata/TIL10_signature.txt", "ID\tB\nCD8A\t1\nCCL3\t2\n"),
        }
        root = self.folder / "private"
        for name, (path, text) in contents.items():
            (root / name / path).parent.mkdir(parents=True, exist_ok=True)
            self.put(root / name / path, text)
            self.put(root / name / "NAMESPACE", 'exportPattern(".")\n')
            self.put(root / name / "DESCRIPTION", f"Package: {name}\nVersion: 0.0.1\n")
        (root / "library").mkdir(exist_ok=True)
        command = ["R", "CMD", "INSTALL", "-l", "library", "--no-docs", "--no-test-load"]
        subprocess.run(
            [*command, "--no-byte-compile", *contents], cwd=root, check=True, capture_output=True
        )

    # What is under controlled access, or in a paper's supplement.

    def complete(self, name: str, cohort: AnnData) -> None:
        """Add to a downloaded cohort what a user with every source would."""
        rng, samples = generator(f"more of {name}"), cohort.obs_names
        fractions = self.table("imvigor210/cibersort.tsv", index_col=0)
        if name == "imvigor210":
            ucb.io.add_cell_fractions(cohort, fractions)
        if name == "tcga-blca":
            # More CD8 T cells where more of the tumour is leukocytes.
            weights = np.ones((len(samples), fractions.shape[1]))
            leukocytes = cohort.obs_vector("PTPRC")
            weights[
                leukocytes > np.median(leukocytes), fractions.columns.get_loc("T_cells_CD8")
            ] = 12
            shares = pd.DataFrame(map(rng.dirichlet, weights), samples, fractions.columns)
            ucb.io.add_cell_fractions(cohort, shares)
            subtypes = self.table("tcga_blca/clinical.tsv", index_col="patient")["mrna_subtype"]
            cohort.obs["mrna_subtype"] = subtypes.reindex(cohort.obs["patient"]).to_numpy()
            cohort.obs["histologic_subtype"] = rng.choice(
                ["Papillary", "Non-Papillary"], len(samples)
            )
        if name in ("tcga-blca", IATLAS):
            cohort.obs["igh_clonality"] = np.where(
                rng.random(len(samples)) < 0.8, rng.random(len(samples)), np.nan
            )
        if name == "uromol":
            genes = rng.choice(["TP53", "FGFR3", "TTN"], len(samples))
            calls = pd.DataFrame({"Tumor_Sample_Barcode": samples, "Hugo_Symbol": genes})
            ucb.io.add_mutations(cohort, calls.assign(Variant_Classification="Missense_Mutation"))
        for endpoint in (
            ("dss", "pfs") if name.startswith(("GSE120736", "GSE19915", "GSE32894")) else ()
        ):
            if f"{endpoint}_months" not in cohort.obs:
                cohort.obs[f"{endpoint}_months"] = rng.uniform(0.1, 1, len(samples))
                cohort.obs[f"{endpoint}_event"] = 1.0 * (rng.random(len(samples)) < 0.5)

    def controlled_cohorts(self) -> None:
        """LogitDA's test cohort and its two renal cohorts, as tables for `uc-bridge import`."""
        genes = self.table("imvigor210/genes.csv.gz").dropna(subset="symbol")
        genes = genes[genes["symbol"].isin(self.symbols)].drop_duplicates("symbol")
        private = self.folder / "private"
        genes[["symbol", "length"]].to_csv(private / "genes.csv", index=False)
        for role, (patients, responders) in CONTROLLED.items():
            samples, rng = self.invented(f"{role}-", patients, responders), generator(role)
            counts = self.counts(samples, genes["symbol"], role).set_axis(genes["symbol"])
            counts.to_csv(private / f"{role}_counts.tsv", sep="\t")
            level = rng.choice(["IC0", "IC1", "IC2", "IC3", ""], len(samples))
            clinical = {"recist": np.where(samples["responder"], "PR", "PD"), "pdl1_ic": level}
            table = pd.DataFrame(clinical, samples.index)
            table.to_csv(private / f"{role}_clinical.csv", index_label="sample")


def _tsv(table: pd.DataFrame) -> str:
    return table.to_csv(sep="\t", index=False)


def _series_matrix(
    name: str,
    platform: str,
    described: pd.DataFrame,
    values: pd.DataFrame,
    titles: pd.Series | None = None,
) -> str:
    ids, method = described.index, "array" if len(values) else "high throughput sequencing"
    rows = [
        ["!Series_geo_accession", name],
        ["!Series_type", f"Expression profiling by {method}"],
        ["!Sample_title", *(ids if titles is None else titles)],
        ["!Sample_geo_accession", *ids],
        ["!Sample_organism_ch1", *["Homo sapiens"] * len(ids)],
        ["!Sample_data_processing", *["Quantile normalised and log2 transformed"] * len(ids)],
        ["!Sample_platform_id", *[platform] * len(ids)],
    ]
    for tag, column in described.items():
        cells = ("" if pd.isna(cell) else f"{tag}: {cell}" for cell in column)
        rows.append(["!Sample_characteristics_ch1", *cells])
    header = "".join("\t".join([row[0], *(f'"{c}"' for c in row[1:])]) + "\n" for row in rows)
    table = values.to_csv(sep="\t", index_label="ID_REF")
    return f"{header}!series_matrix_table_begin\n{table}!series_matrix_table_end\n"

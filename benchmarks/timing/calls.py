"""Every public call, as a user writes it. Each argument is that attribute of the `Study`."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import uc_bridge as ucb
from uc_bridge import io, pl, pp, r, tl
from uc_bridge.models.registry import registry

SEX = {"design": "~ sex", "contrast": ("sex", "M", "F")}
TERMS, HORIZONS = ["tmb", "ecog", "sex", "CXCL9"], [6, 12]
QUICK, QUIET = ["tmb", "pdl1", "tge8", "clinical", "ridge"], {"progress": False}
# They download, install or only set an option. run.sh times `reproduce` itself.
UNTIMED = ("datasets.", "download", "send_genes", "fetch", "setup-r", "running", "using", "r.stop")


def command(*words):
    line = [Path(sys.executable).with_name("uc-bridge"), *map(str, words)]
    subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def writing(*words, jobs=None):
    command(*words, "--overwrite", *(["--jobs", jobs] if jobs else []))


def mean_by_response(cohort):
    return float(cohort.X[cohort.obs["responder"].eq(True).fillna(False), 0].mean())


def train(method, cohort):
    endpoint = registry()[method].endpoints[0]
    return ucb.train(cohort, method, endpoint=endpoint, repeats=0, jobs=1, **QUIET)


FILES = {
    "io.read_cohort": lambda files: io.read_cohort(**files),
    "io.load_cohort": lambda h5ad: io.load_cohort(h5ad),
    "io.write_cohort": lambda cohort: io.write_cohort(cohort, "written.h5ad"),
    "io.write_rds": lambda cohort: io.write_rds(cohort, "written.rds"),
    "io.read_cohort rds": lambda rds: io.read_cohort(rds),
    "io.read_maf": lambda maf: io.read_maf(maf),
    "io.add_mutations": lambda cohort, maf: io.add_mutations(cohort, maf),
    "io.read_fmone": lambda data: io.read_fmone(data / "imvigor210/fmone.RData"),
    "io.add_cell_fractions": lambda cohort, fractions: io.add_cell_fractions(cohort, fractions),
    "io.read_scores": lambda fractions: io.read_scores(fractions),
    "io.read_clonotypes": lambda clonotypes: io.read_clonotypes(clonotypes),
    "io.read_centroids": lambda centroids: io.read_centroids(centroids),
    "io.read_gene_sets": lambda resources: io.read_gene_sets(resources / "reactome.gmt.gz"),
    "io.read_immune_genes": lambda resources: io.read_immune_genes(resources / "innatedb.tsv"),
    "io.read_signature_matrix": lambda til10: io.read_signature_matrix(til10),
    "io.read_string": lambda resources: io.read_string(resources / "string_edges.tsv"),
    "datasets.simulate": lambda cohort: ucb.datasets.simulate(*cohort.shape),
    "datasets.gene_sets": lambda: ucb.datasets.gene_sets("go-bp"),
    "genes.resolve": lambda cohort: ucb.genes.resolve(cohort.var_names),
    "genes.match_genes": lambda cohort, frame: ucb.genes.match_genes(frame, cohort.var_names),
    "pp.infer_unit": lambda cohort: pp.infer_unit(cohort.layers["counts"], "counts"),
    "pp.check_unit": lambda cohort: pp.check_unit(cohort.layers["counts"], "counts", "counts"),
    "pp.merge_genes": lambda cohort: pp.merge_genes(cohort.X, cohort.var_names.str[:6]),
    "pp.per_million": lambda cohort: pp.per_million(cohort.layers["counts"]),
    "pp.quantile_normalise": lambda copy: pp.quantile_normalise(copy),
    "pp.mask_undetected": lambda copy: pp.mask_undetected(copy),
    "pp.immune_sets": lambda: pp.immune_sets(),
}
ANALYSES = {
    **{
        f"tl.differential {name}": partial(
            lambda method, cohort, jobs: tl.differential(cohort, "sex", method=method, jobs=jobs),
            name,
        )
        for name in ("limma", "welch", "mann-whitney")
    },
    "tl.tertile_contrast": lambda frame: tl.tertile_contrast(frame, frame.iloc[:, 0]),
    "tl.variance_inflation": lambda frame: tl.variance_inflation(frame.iloc[:, :30]),
    "tl.over_representation": lambda table, sets: tl.over_representation(
        table.head(300), sets, background=table
    ),
    "tl.gsea": lambda table, sets, jobs: tl.gsea(table, sets, jobs=jobs),
    "tl.ssgsea": lambda cohort, sets, jobs: tl.ssgsea(cohort, sets, key=None, jobs=jobs),
    "tl.compare_groups": lambda frame, obs: tl.compare_groups(frame, obs["recist"], pairwise=True),
    "tl.deconvolve": lambda cohort: tl.deconvolve(cohort),
    "tl.deconvolve mcp-counter": lambda cohort: tl.deconvolve(cohort, method="mcp-counter"),
    "tl.consensus_subtypes": lambda cohort: tl.consensus_subtypes(cohort),
    "tl.compare_fractions": lambda cohort, fractions: tl.compare_fractions(cohort, fractions),
    "tl.immune_clusters": lambda cohort: tl.immune_clusters(cohort, key="cell_markers"),
    "tl.score_cell_markers": lambda cohort: tl.score_cell_markers(cohort),
    "tl.igg1_iga": lambda cohort: tl.igg1_iga(cohort),
    "tl.pathway_activity": lambda cohort: tl.pathway_activity(cohort),
    "tl.clonality": lambda cohort, clonotypes: tl.clonality(cohort, clonotypes),
    "tl.frequent_genes": lambda mutated: tl.frequent_genes(mutated),
    "tl.mutation_load": lambda mutated: tl.mutation_load(mutated),
    "tl.load_by_group": lambda mutated: tl.load_by_group(mutated, groupby="recist"),
    "tl.mutation_frequency": lambda mutated: tl.mutation_frequency(mutated, groupby="recist"),
    "tl.mutation_status": lambda mutated: tl.mutation_status(mutated, ["TP53", "RB1"]),
    "tl.mutation_groups": lambda: tl.mutation_groups(),
    "tl.gene_network": lambda edges, hub: tl.gene_network(edges.iloc[:, 0], edges, anchor=hub),
    "tl.network_enrichment": lambda cohort, edges, hub: tl.network_enrichment(
        edges.iloc[:20, 0], edges, background=cohort.var_names, anchor=hub
    ),
    "tl.describe": lambda cohort: tl.describe(cohort, "responder"),
    "tl.declare": lambda cohort: tl.declare(cohort, continuous=["ecog"]),
    "tl.reclassification": lambda cohort, obs: tl.reclassification(
        cohort, before=obs["pdl1_ic"] > 1, after=obs["ecog"] == 0
    ),
    "tl.logistic": lambda cohort: tl.logistic(cohort, TERMS),
    "tl.quality": lambda cohort: tl.quality(cohort),
    "published_signatures": lambda: ucb.published_signatures(),
    "tl.score_signatures": lambda cohort: tl.score_signatures(cohort),
    "tl.assign_by_centroids": lambda cohort, centroids: tl.assign_by_centroids(cohort, centroids),
    "tl.variable_genes": lambda cohort: tl.variable_genes(cohort),
    "tl.train_subtypes": lambda cohort: tl.train_subtypes(cohort),
    "tl.transfer_subtypes": lambda cohort, subtypes: tl.transfer_subtypes(cohort, subtypes),
    "tl.subtype_response": lambda cohort: tl.subtype_response(cohort, groupby="sex"),
    "tl.subtype_logistic": lambda cohort: tl.subtype_logistic(
        cohort, groupby="sex", subtype="M", covariates=["tmb"]
    ),
    "tl.c_index": lambda survival: tl.c_index(*survival),
    "tl.time_auc": lambda survival: tl.time_auc(*survival, horizons=HORIZONS),
    "tl.cox": lambda cohort: tl.cox(cohort, TERMS),
    "tl.stepwise_cox": lambda cohort, frame: tl.stepwise_cox(cohort, list(frame)[:12]),
    "tl.cox_screen": lambda cohort: tl.cox_screen(cohort),
    "tl.kaplan_meier": lambda cohort: tl.kaplan_meier(cohort, "sex"),
    "tl.conditional_survival": lambda cohort: tl.conditional_survival(cohort, "sex"),
}
IN_R = {
    "r.deseq2": lambda cohort, jobs: r.deseq2(cohort, **SEX, jobs=jobs),
    "r.edger": lambda cohort: r.edger(cohort, **SEX),
    "r.voom": lambda cohort: r.voom(cohort, **SEX),
    "r.limma": lambda cohort: r.limma(cohort, **SEX),
    "r.size_factors": lambda cohort: r.size_factors(cohort),
    "r.vst": lambda cohort, jobs: r.vst(cohort, jobs=jobs),
    "r.fit_vst": lambda cohort, jobs: r.fit_vst(cohort, jobs=jobs),
    "r.samr": lambda variable: r.samr(variable, groupby="sex", group="M"),
    "r.glmnet": lambda frame, obs, folds: r.glmnet(frame, obs["sex"] == "M", folds=folds),
    "r.pamr": lambda frame, obs, folds: r.pamr(frame, obs["sex"], folds=folds),
    "r.cmeans": lambda frame: r.cmeans(frame),
    "r.time_roc": lambda survival: r.time_roc(*survival, horizons=HORIZONS),
    "r.easier": lambda cohort: r.easier(cohort, "scores"),
    "r.go_genes": lambda: r.go_genes("GO:0006955"),
    "r.go_immune_genes": lambda: r.go_immune_genes(),
    "r.call": lambda cohort: r.call("identity", cohort).to_anndata(),
    "r.run": lambda frame: r.run("colMeans(x)", x=frame),
    "r.experiment": lambda cohort: r.call("dim", r.experiment(cohort, "logcounts")),
    "r.keep": lambda frame: r.keep("identity", frame),
    "r.matrix": lambda cohort: r.call("sum", r.matrix(cohort.to_df())),
    "r.plot": lambda frame: r.plot("limma::plotMDS", r.matrix(frame.T)).save("mds.svg"),
    "r.package": lambda frame: r.package("stats").cor(r.matrix(frame)),
    "r.source": lambda script: r.source(script).twice(1),
    "r.code": lambda: r.call("identity", r.code("1 + 1")),
    "r.formula": lambda obs: r.call("lm", r.formula("os_months ~ ecog"), obs),
    "r.versions": lambda: r.versions("limma"),
    "r.unavailable": lambda: r.unavailable("limma"),
}
MODELS = {
    **{
        f"train {name}": partial(train, name)
        for name, spec in registry().items()
        if spec.learns == "outcomes" and spec.cost != "hours" and not spec.unsavable
    },
    "load_model": lambda model: ucb.load_model(model),
    "profile": lambda cohort: ucb.profile(cohort),
    "predict ridge": lambda cohort, model: ucb.predict(cohort, model),
    "predict omc-knn": lambda cohort, neighbours: ucb.predict(cohort, neighbours),
    "predict ucb-response": lambda cohort: ucb.predict(cohort, "ucb-response"),
    "shap_values": lambda cohort, model: ucb.shap_values(cohort, model),
    "compare": lambda cohort, jobs: ucb.compare(cohort, QUICK, repeats=1, jobs=jobs, **QUIET),
    "Comparison.write": lambda result: result.write("results", overwrite=True),
    "formula": lambda model: ucb.formula(model),
    "discover": lambda cohort, jobs: ucb.discover(cohort, jobs=jobs, **QUIET),
    "added_value": lambda cohort, jobs: ucb.added_value(cohort, ["tge8"], jobs=jobs, **QUIET),
    "benchmark": lambda cohort: ucb.benchmark("tge8", also=cohort, cohorts=[], **QUIET),
    "decision_curves": lambda result: ucb.decision_curves(result),
    "random_gene_control": lambda cohort, jobs: ucb.random_gene_control(
        cohort, "tge8", jobs=jobs, **QUIET
    ),
    "shuffled_null": lambda cohort: ucb.shuffled_null(cohort, mean_by_response, jobs=1),
    "overlap": lambda halves: ucb.overlap(*halves.values()),
    "merge": lambda halves: ucb.merge(halves),
    "merge combat": lambda halves: ucb.merge(halves, method="combat"),
    "reproduce risk8": lambda h5ad, jobs: ucb.reproduce(
        "risk8", {"tcga": h5ad}, download=False, quick=True, jobs=jobs, **QUIET
    ),
}
FIGURES = {
    "pl.boxes": lambda frame, obs: pl.boxes(frame.iloc[:, :10], obs["recist"]),
    "pl.calibration": lambda predictions: pl.calibration(predictions),
    "pl.precision_recall": lambda predictions: pl.precision_recall(predictions),
    "pl.roc": lambda predictions: pl.roc(predictions),
    "pl.enrichment_dots": lambda ranked: pl.enrichment_dots(ranked, fdr=1),
    "pl.running_score": lambda ranked: pl.running_score(ranked),
    "pl.importance": lambda table: pl.importance(table["statistic"]),
    "pl.random_genes": lambda control: pl.random_genes(control),
    "pl.stability": lambda result: pl.stability(result.features, "clinical"),
    "pl.forest": lambda result: pl.forest(result.headline),
    "pl.pooled_forest": lambda pooled: pl.pooled_forest(pooled),
    "pl.heatmap": lambda cohort, frame: pl.heatmap(cohort, list(frame)[:100]),
    "pl.lasso_error": lambda lasso: pl.lasso_error(lasso),
    "pl.lasso_path": lambda lasso: pl.lasso_path(lasso),
    "pl.oncoprint": lambda mutated: pl.oncoprint(mutated),
    "pl.decision_curves": lambda result: pl.decision_curves(ucb.decision_curves(result)),
    "pl.network": lambda network: pl.network(network),
    "pl.optimism": lambda: pl.optimism(0.8, [0.5, 0.6], (0.7, 0.6, 0.8), [0.4, 0.5]),
    "pl.pam_error": lambda pam: pl.pam_error(pam),
    "pl.shap_interaction": lambda explanation: pl.shap_interaction(explanation),
    "pl.shap_summary": lambda explanation: pl.shap_summary(explanation),
    "pl.kaplan_meier": lambda survival, obs: pl.kaplan_meier(*survival[:2], obs["sex"]),
    "pl.conditional_survival": lambda cohort: pl.conditional_survival(
        tl.conditional_survival(cohort, "sex")
    ),
    "pl.cox_forest": lambda cox: pl.cox_forest(cox),
    "pl.time_roc": lambda survival: pl.time_roc(*survival, horizons=HORIZONS),
    "pl.volcano": lambda table: pl.volcano(table),
}
COMMANDS = {
    **{
        f"uc-bridge {line}": partial(command, *line.split())
        for line in ("--help", "methods", "signatures", "doctor", "cache list")
    },
    "uc-bridge import": lambda files: command(
        "import",
        files["expression"],
        "--clinical",
        files["clinical"],
        "--genes",
        files["genes"],
        "-o",
        "imported.h5ad",
    ),
    "uc-bridge train": lambda h5ad, jobs: writing(
        "train", h5ad, "--method", "ridge", "-o", "trained.ucb", jobs=jobs
    ),
    "uc-bridge predict": lambda h5ad, model: writing("predict", model, h5ad, "-o", "scores.tsv"),
    "uc-bridge profile": lambda h5ad: writing("profile", h5ad, "-o", "profile"),
    "uc-bridge formula": lambda model: command("formula", model),
    "uc-bridge discover": lambda h5ad, jobs: writing("discover", h5ad, "-o", "genes", jobs=jobs),
    "uc-bridge added-value": lambda h5ad, jobs: writing(
        "added-value", h5ad, "--methods", "tge8", "-o", "gain", jobs=jobs
    ),
    "uc-bridge merge": lambda half_files: command("merge", *half_files, "-o", "merged.h5ad"),
    "uc-bridge overlap": lambda half_files: command("overlap", *half_files, "-o", "pairs.tsv"),
    "uc-bridge compare": lambda h5ad, jobs: writing("compare", h5ad, "-o", "default", jobs=jobs),
    "uc-bridge benchmark": lambda h5ad: writing(
        "benchmark", "tge8", "--also", h5ad, "--cohort", "", "-o", "benchmark"
    ),
    "uc-bridge demo": lambda jobs: writing("demo", "-o", "demo", jobs=jobs),
}
CALLS = FILES | ANALYSES | IN_R | MODELS | FIGURES | COMMANDS

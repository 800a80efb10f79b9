# Not easier: functions with its arguments, shapes and quirks, whose results can be worked by hand.
# They let the adapter's own logic run in real R where easier cannot be installed.

by_sample <- function(x) data.frame(t(x), check.names = FALSE)[rev(colnames(x)), , drop = FALSE]

compute_scores_immune_response <- function(RNA_tpm, selected_scores) {
  stopifnot(!any(grepl("ENSG00000", rownames(RNA_tpm))), !anyNA(RNA_tpm))
  lists <- easierData::get_scores_signature_genes()
  scores <- lapply(selected_scores, function(name) {
    genes <- unlist(if (name == "Tcell_inflamed") lists[[name]][1] else lists[[name]])
    if (name != "Tcell_inflamed") genes <- intersect(genes, rownames(RNA_tpm))
    x <- log2(RNA_tpm[match(genes, rownames(RNA_tpm)), ] + 1)
    switch(name,
      chemokines = rbind(chemokines = -rowMeans(scale(t(x)))),
      RIR = rbind(resF_up = colMeans(x), resF_down = 0, resF = stats::runif(ncol(x))),
      matrix(colMeans(x), 1, dimnames = list(name, colnames(x)))
    )
  })
  by_sample(do.call(rbind, scores))
}

compute_cell_fractions <- function(RNA_tpm) by_sample(rbind(`CD8+ T` = RNA_tpm["CD8A", ]))

compute_pathway_activity <- function(RNA_counts, remove_sig_genes_immune_response) {
  stopifnot(is.integer(RNA_counts), is.character(easierData::get_cor_scores_genes()))
  own <- RNA_counts["CD8A", ]
  by_sample(rbind(`JAK-STAT` = own - mean(own), Removed = remove_sig_genes_immune_response))
}

compute_TF_activity <- function(RNA_tpm) {
  by_sample(rbind(STAT1 = RNA_tpm["HLA-DRA", ] / easierData::get_TCGA_sd_pancancer()))
}

compute_LR_pairs <- function(RNA_tpm, cancer_type) {
  measured <- RNA_tpm[easierData::get_intercell_networks()[[cancer_type]], ]
  by_sample(rbind(`HLA-DRA_CD4` = measured, ABSENT_CD4 = NA)) # As up to version 1.4.
}

compute_CC_pairs <- function(lrpairs, cancer_type) {
  stopifnot(cancer_type == "pancan")
  data.frame(B_Cancer = 2 * lrpairs[["HLA-DRA_CD4"]], row.names = rownames(lrpairs))
}

# Task k of a view is k times its first feature, on average over two runs.
predict_immune_response <- function(pathways, immunecells, tfs, lrpairs, ccpairs, cancer_type) {
  BiocParallel::register(BiocParallel::MulticoreParam(workers = 2))
  views <- mget(setdiff(names(match.call())[-1], "cancer_type"))
  tasks <- easierData::get_opt_models()[[cancer_type]]
  parent <- Sys.getpid()
  BiocParallel::bplapply(views, function(view) {
    stopifnot(Sys.getpid() == parent)
    lapply(tasks, function(k) k * as.matrix(view[1]) %*% t(c(0.5, 1.5)))
  })
}

retrieve_easier_score <- function(predictions_immune_response, TMB_values = NULL,
                                  easier_with_TMB, weight_penalty) {
  runs <- do.call(cbind, unlist(predictions_immune_response, recursive = FALSE))
  scores <- data.frame(easier_score = rowMeans(runs))
  if (is.null(TMB_values)) return(scores)
  scores <- scores[names(TMB_values), , drop = FALSE]
  cbind(scores, w_avg_score = weight_penalty * TMB_values, pen_score = -TMB_values)
}

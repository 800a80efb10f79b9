# edgeR on counts, genes by samples. Each result names the `genes` that it kept.
#
# Later versions changed three defaults. Each is held at the value that every version has, so that
# a result does not depend on the installation.

normalised <- function(counts, design, expressed_only) {
  genes <- seq_len(nrow(counts))
  if (expressed_only) genes <- unname(which(edgeR::filterByExpr(counts, design)))
  if (length(genes) < 2) stop("fewer than two genes have enough reads to be tested")
  list(genes = genes, y = edgeR::calcNormFactors(edgeR::DGEList(counts[genes, ])))
}

# `coefficient` is the column of `design` to report, and `dropped` the columns of an F-test.
quasi_likelihood <- function(counts, design, coefficient, dropped, expressed_only) {
  kept <- normalised(counts, design, expressed_only)
  # The span of the dispersion trend changed in edgeR 4.8, and the method of the fit in 4.2.
  n_genes <- sum(rowSums(kept$y$counts) >= 5)
  y <- edgeR::estimateDisp(kept$y, design, span = min(1, 0.25 + 0.75 * sqrt(50 / n_genes)))
  fit <- if (utils::packageVersion("edgeR") >= "4.0") {
    edgeR::glmQLFit(y, design, legacy = TRUE)
  } else {
    edgeR::glmQLFit(y, design)
  }
  test <- edgeR::glmQLFTest(fit, coef = if (is.null(dropped)) coefficient else dropped)$table
  change <- if (is.null(coefficient)) NA_real_ else unname(fit$coefficients[, coefficient]) / log(2)
  list(genes = kept$genes, table = data.frame(
    base_mean = test$logCPM,
    log2_fold_change = change,
    se = NA_real_,
    statistic = if (is.null(dropped)) sign(change) * sqrt(pmax(test$F, 0)) else test$F,
    p_value = test$PValue,
    p_adjusted = stats::p.adjust(test$PValue, "BH")
  ))
}

voom <- function(counts, design, expressed_only) {
  kept <- normalised(counts, design, expressed_only)
  # From limma 3.66, voom would choose its span by the number of genes.
  weighted <- if (utils::packageVersion("limma") >= "3.60") {
    limma::voom(kept$y, design, span = 0.5, adaptive.span = FALSE)
  } else {
    limma::voom(kept$y, design, span = 0.5)
  }
  list(genes = kept$genes, values = unname(weighted$E), weights = unname(weighted$weights))
}

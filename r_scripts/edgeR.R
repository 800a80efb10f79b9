# edgeR on counts, genes by samples. Each result names the `genes` that it kept.

normalised <- function(counts, design, expressed_only) {
  genes <- seq_len(nrow(counts))
  if (expressed_only) genes <- unname(which(edgeR::filterByExpr(counts, design)))
  if (length(genes) < 2) stop("fewer than two genes have enough reads to be tested")
  list(genes = genes, y = edgeR::calcNormFactors(edgeR::DGEList(counts[genes, ])))
}

# `coefficient` is the column of `design` to report, and `dropped` the columns of an F-test.
quasi_likelihood <- function(counts, design, coefficient, dropped, expressed_only) {
  kept <- normalised(counts, design, expressed_only)
  fit <- edgeR::glmQLFit(edgeR::estimateDisp(kept$y, design), design)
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
  weighted <- limma::voom(kept$y, design)
  list(genes = kept$genes, values = unname(weighted$E), weights = unname(weighted$weights))
}

# limma on log-scale values, genes by samples.

# `coefficient` is the column of `design` to report, and `dropped` the columns of an F-test.
differential <- function(values, design, coefficient, dropped, trend = FALSE, weights = NULL) {
  # Where missing values leave columns aliased, lmFit gives up the last. That must be the tested
  # one, or it would come out as another contrast.
  columns <- rev(unique(c(coefficient, dropped, rev(seq_len(ncol(design))))))
  fit <- limma::lmFit(values, design[, columns, drop = FALSE], weights = weights)
  # From limma 3.62, missing values would change how the prior is fitted.
  fit <- if (utils::packageVersion("limma") >= "3.62") {
    limma::eBayes(fit, trend = trend, legacy = TRUE)
  } else {
    limma::eBayes(fit, trend = trend)
  }
  last <- ncol(design)
  table <- data.frame(
    base_mean = fit$Amean,
    log2_fold_change = if (is.null(coefficient)) NA_real_ else fit$coefficients[, last],
    se = if (is.null(coefficient)) NA_real_ else fit$stdev.unscaled[, last] * sqrt(fit$s2.post),
    statistic = fit$t[, last],
    p_value = fit$p.value[, last]
  )
  if (!is.null(dropped)) {
    tested <- fit[, match(dropped, columns)]
    table$statistic <- tested$F
    table$p_value <- tested$F.p.value
  }
  table$p_adjusted <- stats::p.adjust(table$p_value, "BH")
  table
}

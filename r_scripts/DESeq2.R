# DESeq2 on integer counts, genes by samples.
#
# Only the size factors, the dispersion trend and the multiple-testing step look across genes.
# The rest runs on blocks of genes, which bounds the memory and lets cores share the work.
# The blocks do not depend on the number of cores, and the results equal those of DESeq().

size_factors <- function(counts, type = "ratio") {
  if (type == "ratio") {
    # Only the genes without a zero enter the ratios, and the rest would cost memory.
    return(DESeq2::estimateSizeFactorsForMatrix(counts[rowSums(counts == 0L) == 0, , drop = FALSE]))
  }
  DESeq2::sizeFactors(DESeq2::estimateSizeFactors(data_set(counts), type = type))
}

as_formula <- function(terms) stats::reformulate(terms, env = globalenv())

data_set <- function(counts, samples = data.frame(row.names = seq_len(ncol(counts))), terms = "1") {
  # Every accessor revalidates the gene ranges, which is far slower for the default empty list.
  ranges <- GenomicRanges::GRanges("none", IRanges::IRanges(seq_len(nrow(counts)), width = 1))
  DESeq2::DESeqDataSetFromMatrix(counts, samples, as_formula(terms), rowRanges = ranges)
}

# Genes are dealt out in turn, so that blocks cost the same however the table is sorted.
# Each block also has a fixed cost of a second or more, so they are large.
gene_blocks <- function(n_genes, n_samples, block_cells) {
  genes <- seq_len(n_genes)
  n_blocks <- ceiling(n_genes / max(1, floor(block_cells / n_samples)))
  if (n_blocks > 1) n_blocks <- 2 * ceiling(n_blocks / 2)
  unname(split(genes, genes %% n_blocks))
}

# lapply on `jobs` cores. A forked process would otherwise lose its warnings and errors.
across_cores <- function(items, jobs, fun) {
  if (jobs == 1 || length(items) == 1) {
    return(lapply(items, fun))
  }
  gc()
  outcomes <- parallel::mclapply(items, mc.cores = jobs, function(item) {
    warnings <- list()
    value <- withCallingHandlers(tryCatch(fun(item), error = identity), warning = function(w) {
      warnings <<- c(warnings, list(w))
      invokeRestart("muffleWarning")
    })
    list(value = value, warnings = warnings)
  })
  lapply(outcomes, function(outcome) {
    if (!is.list(outcome)) stop("a DESeq2 process died, perhaps for lack of memory; use fewer jobs")
    if (inherits(outcome$value, "error")) stop(outcome$value)
    for (w in outcome$warnings) warning(w)
    outcome$value
  })
}

in_gene_order <- function(tables, blocks) do.call(rbind, tables)[order(unlist(blocks)), ]

# Gene-wise dispersions of the expressed genes, in a data set that has no counts, since the trend
# needs none. Each fitted block goes to `keep`.
gene_dispersions <- function(counts, samples, terms, factors, jobs, block_cells,
                             keep = function(block, i) NULL) {
  expressed <- which(rowSums(counts) > 0)
  blocks <- gene_blocks(length(expressed), ncol(counts), block_cells)
  tables <- across_cores(seq_along(blocks), jobs, function(i) {
    block <- data_set(counts[expressed[blocks[[i]]], , drop = FALSE], samples, terms)
    DESeq2::sizeFactors(block) <- factors
    block <- DESeq2::estimateDispersionsGeneEst(block, quiet = TRUE)
    keep(block, i)
    S4Vectors::mcols(block)
  })
  dds <- data_set(matrix(1:2, length(expressed), 2, byrow = TRUE))
  S4Vectors::mcols(dds) <- in_gene_order(tables, blocks)
  list(dds = dds, blocks = blocks)
}

# `contrast` is c(column, level, reference), a column of the model matrix, or NULL.
contrast_results <- function(dds, contrast, ...) {
  if (is.character(contrast)) {
    return(DESeq2::results(dds, contrast = contrast, ...))
  }
  table <- DESeq2::results(dds, name = DESeq2::resultsNames(dds)[max(contrast, 2)], ...)
  if (is.null(contrast)) table$log2FoldChange <- table$lfcSE <- NA_real_
  table
}

# As `apply(x, 1, mean, trim = trim)`: the sum of each row held between two of its order statistics.
row_trimmed_means <- function(x, trim) {
  cut <- floor(ncol(x) * trim)
  low <- matrixStats::rowOrderStats(x, which = cut + 1)
  high <- matrixStats::rowOrderStats(x, which = ncol(x) - cut)
  held <- .rowSums(pmin.int(pmax.int(x, low), high), nrow(x), ncol(x))
  (held - cut * (low + high)) / (ncol(x) - 2 * cut)
}

# Copies of DESeq2's own testing steps, which find two quicker helpers before its namespace. The
# search for outliers takes trimmed means gene by gene, and Wald's test has no use for likelihoods.
testing_steps <- function(is_wald) {
  steps <- new.env(parent = asNamespace("DESeq2"))
  callers <- c(
    "nbinomWaldTest", "nbinomLRT", "fitNbinomGLMs", "refitWithoutOutliers", "replaceOutliers",
    "calculateCooksDistance", "robustMethodOfMomentsDisp", "trimmedCellVariance"
  )
  for (name in intersect(callers, ls(asNamespace("DESeq2")))) {
    steps[[name]] <- `environment<-`(get(name, steps), steps)
  }
  steps$apply <- function(x, margin, fun, ...) {
    is_mean <- identical(fun, get("mean", steps)) && identical(...names(), "trim")
    if (is_mean && identical(margin, 1)) row_trimmed_means(x, ...) else apply(x, margin, fun, ...)
  }
  if (is_wald) steps[["nbinomLogLike"]] <- function(counts, ...) numeric(nrow(counts))
  steps
}

test_block <- function(block, prior_variance, contrast, reduced) {
  steps <- testing_steps(is.null(reduced))
  block <- DESeq2::estimateDispersionsMAP(block, dispPriorVar = prior_variance, quiet = TRUE)
  block <- if (is.null(reduced)) {
    steps$nbinomWaldTest(block, quiet = TRUE)
  } else {
    steps$nbinomLRT(block, reduced = as_formula(reduced), quiet = TRUE)
  }
  if (any(DESeq2:::nOrMoreInCell(attr(block, "modelMatrix"), 7))) {
    block <- steps$refitWithoutOutliers(
      block,
      test = attr(block, "test"), betaPrior = FALSE, full = DESeq2::design(block),
      reduced = as_formula(reduced), quiet = TRUE, minReplicatesForReplace = 7,
      modelMatrix = NULL, modelMatrixType = NULL
    )
  }
  as.data.frame(contrast_results(block, contrast, independentFiltering = FALSE))
}

as_reply <- function(table, factors, dds) {
  list(
    table = data.frame(
      base_mean = table$baseMean,
      log2_fold_change = table$log2FoldChange,
      se = table$lfcSE,
      statistic = table$stat,
      p_value = table$pvalue,
      p_adjusted = table$padj
    ),
    size_factors = unname(factors),
    fit_type = attr(DESeq2::dispersionFunction(dds), "fitType")
  )
}

# Wald's test or, given the `reduced` terms, the likelihood-ratio test.
differential <- function(counts, samples, terms, contrast, reduced = NULL,
                         size_factor_type = "ratio", alpha = 0.1, fit_type = "parametric",
                         jobs = 1, block_cells = 8e5) {
  # Compiling DESeq2's methods takes longer than their few calls do.
  compiling <- compiler::enableJIT(0)
  on.exit(compiler::enableJIT(compiling))
  factors <- size_factors(counts, size_factor_type)
  # Between the two passes the blocks wait on disk, as their fitted means outweigh the counts.
  folder <- tempfile()
  dir.create(folder)
  on.exit(unlink(folder, recursive = TRUE), add = TRUE)
  keep <- function(block, i) saveRDS(block, file.path(folder, i), compress = FALSE)
  fit <- gene_dispersions(counts, samples, terms, factors, jobs, block_cells, keep)
  dds <- DESeq2::estimateDispersionsFit(fit$dds, fitType = fit_type, quiet = TRUE)
  model <- stats::model.matrix(stats::reformulate(terms), samples)
  prior_variance <- DESeq2::estimateDispersionsPriorVar(dds, modelMatrix = model)
  # The blocks were checked when they were made, and would be again at every step.
  was_unchecked <- S4Vectors:::disableValidity()
  on.exit(S4Vectors:::disableValidity(was_unchecked), add = TRUE)
  S4Vectors:::disableValidity(TRUE)
  tables <- across_cores(seq_along(fit$blocks), jobs, function(i) {
    block <- readRDS(file.path(folder, i))
    S4Vectors::mcols(block) <- S4Vectors::mcols(dds)[fit$blocks[[i]], ]
    block@dispersionFunction <- DESeq2::dispersionFunction(dds)
    test_block(block, prior_variance, contrast, reduced)
  })
  expressed <- rowSums(counts) > 0
  table <- in_gene_order(tables, fit$blocks)[ifelse(expressed, cumsum(expressed), NA_integer_), ]
  table$baseMean[!expressed] <- 0
  table <- DESeq2:::pvalueAdjustment(
    DESeq2::DESeqResults(S4Vectors::DataFrame(table[names(table) != "padj"], row.names = NULL)),
    independentFiltering = TRUE, alpha = alpha, pAdjustMethod = "BH"
  )
  as_reply(table, factors, dds)
}

# A prior on fold changes is learned from all genes, so this takes no blocks.
shrunken <- function(counts, samples, terms, contrast, coefficient, type, reduced = NULL,
                     size_factor_type = "ratio", alpha = 0.1, fit_type = "parametric") {
  dds <- data_set(counts, samples, terms)
  DESeq2::sizeFactors(dds) <- size_factors(counts, size_factor_type)
  fit <- function(...) DESeq2::DESeq(dds, fitType = fit_type, quiet = TRUE, ...)
  dds <- if (is.null(reduced)) fit() else fit(test = "LRT", reduced = as_formula(reduced))
  table <- contrast_results(dds, contrast, alpha = alpha)
  changes <- DESeq2::lfcShrink(dds, coef = coefficient, type = type, quiet = TRUE)
  table$log2FoldChange <- changes$log2FoldChange
  table$lfcSE <- changes$lfcSE
  as_reply(table, DESeq2::sizeFactors(dds), dds)
}

# The two numbers that fix the blind variance-stabilising transformation.
vst_trend <- function(counts, size_factor_type = "ratio", jobs = 1, block_cells = 8e5) {
  factors <- size_factors(counts, size_factor_type)
  samples <- data.frame(row.names = seq_len(ncol(counts)))
  dds <- gene_dispersions(counts, samples, "1", factors, jobs, block_cells)$dds
  fit_trend <- function(type) {
    DESeq2::dispersionFunction(DESeq2::estimateDispersionsFit(dds, fitType = type, quiet = TRUE))
  }
  # DESeq2 falls back on a local fit, which fails on few genes, and whose transformation depends on
  # the samples it is given.
  trend <- tryCatch(fit_trend("parametric"), error = function(e) NULL)
  parametric <- identical(attr(trend, "fitType"), "parametric")
  terms <- if (parametric) attr(trend, "coefficients") else c(attr(fit_trend("mean"), "mean"), 0)
  list(
    size_factors = unname(factors),
    dispersion = terms[[1]],
    extra_poisson = terms[[2]],
    parametric = parametric
  )
}

# What a user of R would run for a call's work. Usage: Rscript plain.R JOB, beside peers.py's files.

read <- function(name) readBin(name, "double", file.size(name) / 8)
male <- read("male")
x <- matrix(read("x"), ncol = length(male))
design <- cbind(1, male)
counted <- function(terms) DESeq2::DESeqDataSetFromMatrix(x, data.frame(male = factor(male)), terms)
expressed <- function() edgeR::calcNormFactors(edgeR::DGEList(x[edgeR::filterByExpr(x, design), ]))
moderated <- function(y) limma::eBayes(limma::lmFit(y, design))$p.value[, 2]
folds <- (seq_along(male) - 1) %% 5 + 1

found <- switch(commandArgs(TRUE),
  deseq2 = DESeq2::results(DESeq2::DESeq(counted(~male)))$pvalue,
  vst = SummarizedExperiment::assay(DESeq2::varianceStabilizingTransformation(counted(~1))),
  size_factors = DESeq2::estimateSizeFactorsForMatrix(x),
  limma = moderated(x),
  voom = moderated(limma::voom(expressed(), design)),
  edger = {
    fit <- edgeR::glmQLFit(edgeR::estimateDisp(expressed(), design), design)
    edgeR::glmQLFTest(fit)$table$PValue
  },
  samr = {
    data <- list(x = x, y = male + 1, logged2 = TRUE)
    fit <- samr::samr(data, "Two class unpaired", nperms = 100, random.seed = 0)
    deltas <- samr::samr.compute.delta.table(fit)
    samr::samr.compute.siggenes.table(fit, 0, data, deltas, all.genes = TRUE)
    fit$tt
  },
  glmnet = glmnet::cv.glmnet(t(x), male, family = "binomial", foldid = folds)$lambda.min,
  pamr = {
    data <- list(x = x, y = factor(male))
    pamr::pamr.cv(pamr::pamr.train(data), data, folds = split(seq_along(folds), folds))$threshold
  },
  gsva = {
    rownames(x) <- seq_len(nrow(x))
    sets <- strsplit(readLines("sets"), " ")
    GSVA::gsva(x, sets, method = "ssgsea", ssgsea.norm = FALSE, verbose = FALSE) / nrow(x)
  }
)
writeBin(as.double(found), "found")

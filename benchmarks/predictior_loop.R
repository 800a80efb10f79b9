# The job of `uc-bridge benchmark` by PredictioR: each signature's association with response and
# survival in each cohort, and their meta-analysis. Usage: predictior_loop.R FOLDER
#
# The comparison favours it. Every signature gets its quickest score, the weighted mean, from a
# matrix that holds only that signature's genes. It draws no figure, and tests neither TMB nor
# random genes. Its manual gives it the whole matrix, which it filters again for each signature.
# That is timed for one signature, and the seconds are written to whole_matrix.txt.
suppressPackageStartupMessages({
  library(PredictioR)
  library(survival)
  library(meta)
})
setwd(commandArgs(trailingOnly = TRUE)[1])
cohorts <- read.csv("cohorts.csv")
signatures <- read.csv("signatures.csv")
signatures <- split(signatures, signatures$signature)

whole_matrix <- new.env()

associations <- function(study, cancer) {
  given <- read.csv(paste0(study, ".csv"))
  genes <- readLines(paste0(study, ".genes"))
  x <- matrix(readBin(paste0(study, ".bin"), "double", length(genes) * nrow(given)), length(genes))
  dimnames(x) <- list(genes, seq_len(nrow(given)))
  clin <- data.frame(
    response = c("NR", "R")[given$responder + 1],
    survival_time_os = given$os_months, event_occurred_os = given$os_event,
    survival_time_pfs = given$pfs_months, event_occurred_pfs = given$pfs_event
  )
  whole_matrix[[study]] <- sum(system.time(try(
    PredictioR::geneSigMean(as.data.frame(x), signatures$mine, "mine", 0.5, 0.001, 3, 0.5, study),
    silent = TRUE
  ))[1:2])
  rows <- lapply(names(signatures), function(name) {
    own <- x[genes %in% signatures[[name]]$gene_name, , drop = FALSE]
    own <- own[apply(own, 1, sd) > 0, , drop = FALSE]
    if (nrow(own) < 0.8 * nrow(signatures[[name]])) {
      return(NULL)
    }
    own <- as.data.frame(own)
    score <- if (nrow(own) == 1) {
      unlist(own)
    } else {
      PredictioR::geneSigMean(own, signatures[[name]], name, 0.5, 0.001, 3, 0.5, study)
    }
    of_survival <- lapply(c("OS", "PFS"), function(outcome) {
      PredictioR::geneSigSurvCont(own, clin, score, Inf, 5, study, outcome, name, cancer, "ICB")
    })
    response <- PredictioR::geneSigLogReg(own, clin, score, 5, study, name, 2, 2, cancer, "ICB")
    do.call(rbind, c(list(response), of_survival))
  })
  do.call(rbind, rows)
}

found <- suppressMessages(do.call(rbind, Map(associations, cohorts$cohort, cohorts$cancer)))
found <- found[!is.na(found$Coef) & found$Study %in% cohorts$cohort[cohorts$pooled == "True"], ]
pools <- c(
  split(found, found[c("Gene", "Outcome")]),
  split(found, found[c("Gene", "Outcome", "Cancer_type")])
)
pooled <- lapply(Filter(function(d) nrow(d) >= 3, pools), function(d) {
  PredictioR::metafun(
    d$Coef, d$SE, d$Study, d$Pval, d$N, d$Cancer_type, d$Treatment,
    feature = d$Gene[1]
  )$meta_summery
})
writeLines(format(sum(unlist(as.list(whole_matrix)))), "whole_matrix.txt")
message(nrow(found), " associations in the pool, ", length(pooled), " meta-analyses")

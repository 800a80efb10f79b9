# Runs the authors' own code. Usage: Rscript references.R SOURCES WORK
arguments <- commandArgs(trailingOnly = TRUE)
source_file <- function(...) file.path(arguments[1], ...)
work_file <- function(name) file.path(arguments[2], name)

read_matrix <- function(name) {
  genes <- readLines(work_file(paste0(name, ".genes")))
  values <- readBin(work_file(name), "double", file.size(work_file(name)) / 8)
  values <- matrix(values, nrow = length(genes))
  structure(values, dimnames = list(genes, paste0("s", seq_len(ncol(values)))))
}

# The least CPU time of three runs, and the result.
measure <- function(name, run) {
  seconds <- Inf
  for (attempt in 1:3) seconds <- min(seconds, sum(system.time(result <- run())[1:2]))
  write.csv(result, work_file(paste0(name, ".csv")), row.names = FALSE)
  cat(name, seconds, "\n")
}

# The three packages are read from their sources, so that none has to be installed.
library(limSolve)
load(source_file("consensusMIBC", "data", "centroids.RData"))
`::` <- function(package, name) get(deparse(substitute(name)))
system.file <- function(..., package, mustWork) source_file(package, "inst", ...) # nolint
source(source_file("consensusMIBC", "R", "consensusClassifier.R"))
source(source_file("MCPcounter", "Source", "R", "MCPcounter.R"))
source(source_file("quantiseqr", "R", "quantiseqr.R"))
source(source_file("quantiseqr", "R", "quantiseqr_helpers.R"))
markers <- read.delim(
  source_file("MCPcounter", "Signatures", "genes.txt"),
  colClasses = "character", check.names = FALSE
)

for (name in c("consensus", "mcp-counter", "quantiseq")) {
  values <- read_matrix(name)
  measure(name, switch(name,
    consensus = \() getConsensusClass(values, gene_id = "hgnc_symbol"),
    `mcp-counter` = \() t(MCPcounter.estimate(values, "HUGO_symbols", genes = markers)),
    quantiseq = \() suppressMessages(run_quantiseq(values, is_tumordata = TRUE))[-1]
  ))
}

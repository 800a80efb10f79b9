# Installs packages from the repositories that match this R. Those that cannot be had are skipped.
# Usage: Rscript install.R LIBRARY CRAN|Bioconductor PACKAGE...

cran <- function() {
  chosen <- getOption("repos")
  if (length(chosen) == 0) chosen <- c(CRAN = "@CRAN@")
  replace(chosen, chosen == "@CRAN@", utils::getCRANmirrors(local.only = TRUE)$URL[1])
}

install <- function(library, repository, packages) {
  .libPaths(c(library, .libPaths()))
  options(repos = cran(), Ncpus = max(1, parallel::detectCores(), na.rm = TRUE))
  # R allows a download 60 seconds, too few for the annotation packages on an ordinary line.
  options(timeout = max(3600, getOption("timeout")))
  if (nrow(suppressWarnings(utils::available.packages())) == 0) {
    return(message(repository, " is out of reach."))
  }
  if (repository == "Bioconductor") {
    if (!requireNamespace("BiocManager", quietly = TRUE)) {
      utils::install.packages("BiocManager", lib = library)
    }
    options(repos = BiocManager::repositories())
  }
  utils::install.packages(packages, lib = library)
}

arguments <- commandArgs(trailingOnly = TRUE)
invisible(install(arguments[1], arguments[2], arguments[-(1:2)]))

# Records the installed versions of the packages that the tests use. Run by `make lock`.
# Usage: Rscript renv.R packages.tsv renv.lock

write_lockfile <- function(catalogue, destination) {
  listed <- utils::read.delim(catalogue, quote = "")
  project <- tempfile()
  dir.create(project)
  Sys.setenv(RENV_PATHS_ROOT = project)
  options(repos = character(), renv.verbose = FALSE, renv.bioconductor.repos = character())
  # Given the release, renv need not ask Bioconductor for it.
  release <- sub("^([0-9]+[.][0-9]+).*", "\\1", utils::packageVersion("GO.db"))
  options(renv.bioconductor.version = release)
  lockfile <- renv::lockfile_create(
    packages = listed$package[listed$need != "optional"],
    libpaths = .libPaths(), project = project, prompt = FALSE, force = TRUE
  )
  # Where a package is fetched from is the user's choice, so no address is kept.
  lockfile$R$Repositories <- list()
  lockfile$Packages <- lapply(lockfile$Packages, function(record) {
    record[intersect(c("Package", "Version", "Source", "Repository"), names(record))]
  })
  # Debian's BH is a stand-in for the system's Boost, under a version that CRAN never had.
  if (identical(lockfile$Packages$BH$Source, "unknown")) {
    lockfile$Packages$BH[c("Version", "Source", "Repository")] <-
      list("1.81.0-1", "Repository", "CRAN")
  }
  renv::lockfile_write(lockfile, file = destination, project = project)
}

arguments <- commandArgs(trailingOnly = TRUE)
invisible(write_lockfile(arguments[1], arguments[2]))

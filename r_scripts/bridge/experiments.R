# AnnData and Bioconductor's containers. Assays are genes by samples.

from_anndata <- function(parts) {
  described <- function(table, ids) {
    S4Vectors::DataFrame(table, row.names = as.character(ids), check.names = FALSE)
  }
  suppressMessages(loadNamespace("SingleCellExperiment"))
  note_packages("SingleCellExperiment")
  x <- SummarizedExperiment::SummarizedExperiment(
    assays = parts$assays, metadata = parts$uns,
    colData = described(parts$obs, parts$obs_names),
    rowData = described(parts$var, parts$var_names)
  )
  x <- methods::as(x, "SingleCellExperiment")
  if (length(parts$obsm)) SingleCellExperiment::reducedDims(x, withDimnames = FALSE) <- parts$obsm
  if (length(parts$obsp)) SingleCellExperiment::colPairs(x) <- lapply(parts$obsp, as_pairs)
  if (length(parts$varp)) SingleCellExperiment::rowPairs(x) <- lapply(parts$varp, as_pairs)
  if (length(parts$others)) SingleCellExperiment::altExps(x) <- parts$others
  if (length(parts$varm)) {
    # Here they follow a selection of genes, and stay out of every table of results.
    varm <- S4Vectors::make_zero_col_DFrame(nrow(x))
    for (name in names(parts$varm)) varm[[name]] <- parts$varm[[name]]
    SingleCellExperiment::int_elementMetadata(x)$varm <- varm
  }
  x
}

# SingleCellExperiment's own conversion drops NA, and fails on a single pair.
as_pairs <- function(x) {
  S4Vectors::SelfHits(x@i + 1L, rep(seq_len(ncol(x)), diff(x@p)), nrow(x), x = x@x)
}

class_name <- function(x) c(attr(x, "class"), if (!is.null(attr(x, "dim"))) "matrix", typeof(x))[1]

# A container's parts, under AnnData's names; NULL for any other object.
#
# eSets are read from their attributes. Any generic, even inherits(), would look for the package of
# the class, and that of CountDataSet is retired.
parts_of <- function(x) {
  slots <- attributes(x)
  if (!is.null(slots$assayData)) {
    assays <- as.list(slots$assayData, sorted = TRUE)
    list(
      assays = assays[order(names(assays) != "exprs")],
      obs = attr(slots$phenoData, "data"), var = attr(slots$featureData, "data")
    )
  } else if (!is.null(slots$assays) && !is.null(slots$colData)) {
    suppressMessages(loadNamespace("SummarizedExperiment"))
    experiment_parts(suppressMessages(BiocGenerics::updateObject(x, check = FALSE)))
  } else if (class_name(x) %in% c("DGEList", "EList")) {
    attributes(x) <- slots["names"]
    assays <- x[intersect(c("counts", "E", "weights"), names(x))]
    list(
      assays = Filter(function(assay) identical(dim(assay), dim(assays[[1]])), assays),
      obs = if (is.null(x[["targets"]])) x[["samples"]] else x[["targets"]], var = x[["genes"]]
    )
  }
}

experiment_parts <- function(x) {
  assays <- as.list(SummarizedExperiment::assays(x, withDimnames = FALSE))
  given <- c(names(assays), character(length(assays)))[seq_along(assays)]
  names(assays) <- make.unique(replace(given, !nzchar(given), which(!nzchar(given))))
  parts <- list(
    assays = assays, shape = dim(x), uns = S4Vectors::metadata(x),
    obs = SummarizedExperiment::colData(x), obs_names = colnames(x),
    var = SummarizedExperiment::rowData(x), var_names = rownames(x)
  )
  ranges <- SummarizedExperiment::rowRanges(x)
  if (inherits(ranges, "GRanges")) {
    places <- BiocGenerics::as.data.frame(unname(GenomicRanges::granges(ranges)))
    for (name in setdiff(names(places), names(parts$var))) parts$var[[name]] <- places[[name]]
  }
  if (inherits(x, "SingleCellExperiment")) {
    parts$obsm <- as.list(SingleCellExperiment::reducedDims(x, withDimnames = FALSE))
    parts$varm <- as.list(SingleCellExperiment::int_elementMetadata(x)$varm)
    parts$obsp <- as.list(SingleCellExperiment::colPairs(x, asSparse = TRUE))
    parts$varp <- as.list(SingleCellExperiment::rowPairs(x, asSparse = TRUE))
    parts$others <- lapply(as.list(SingleCellExperiment::altExps(x)), experiment_parts)
  }
  parts
}

is_from_matrix_package <- function(x) identical(attr(attr(x, "class"), "package"), "Matrix")

# Without its package, a sparse matrix has no dimensions.
with_methods <- function(x) {
  if (is_from_matrix_package(x)) loadNamespace("Matrix")
  x
}

shape_of <- function(parts) {
  if (is.null(parts$shape)) dim(with_methods(parts$assays[[1]]))[1:2] else parts$shape
}

# The parts as values that Python can hold.
plain_parts <- function(parts, assays = names(parts$assays)) {
  shape <- shape_of(parts)
  first <- if (length(parts$assays)) parts$assays[[1]]
  ids <- function(own, side) if (is.null(own)) dimnames(first)[[side]] else own
  entry <- function(x) {
    if (inherits(x, c("data.frame", "DataFrame"))) plain_table(x) else unname(bare(x))
  }
  c(
    list(
      assays = lapply(parts$assays[assays], bare), uns = plain_entries(parts$uns),
      obs = plain_table(parts[["obs"]], shape[2]), obs_names = ids(parts$obs_names, 2),
      var = plain_table(parts[["var"]], shape[1]), var_names = ids(parts$var_names, 1),
      others = lapply(parts$others, plain_parts),
      obsm_columns = lapply(Filter(is.matrix, parts$obsm), function(x) as.list(colnames(x)))
    ),
    lapply(c(obsm = "obsm", varm = "varm", obsp = "obsp", varp = "varp"), function(slot) {
      lapply(parts[[slot]], entry)
    })
  )
}

# A matrix of any class as a base matrix or, if it is sparse, as compressed columns.
bare <- function(x) {
  x <- with_methods(x)
  if (inherits(x, "DelayedMatrix") && DelayedArray::is_sparse(x)) x <- methods::as(x, "dgCMatrix")
  if (isS4(x) && methods::is(x, "sparseMatrix")) {
    x <- methods::as(methods::as(x, "CsparseMatrix"), "generalMatrix")
    if (!inherits(x, "lgCMatrix") || anyNA(x@x)) x <- methods::as(x, "dMatrix")
    x@Dimnames <- list(NULL, NULL)
    return(x)
  }
  if (length(dim(x)) > 2) unname(as.array(x)) else unclassed(as.matrix(x))
}

plain_entries <- function(entries) {
  if (!is.null(names(entries))) {
    entries <- entries[!duplicated(names(entries)) & !names(entries) %in% c("", NA)]
  }
  fitting <- Filter(function(x) is_plain(x) || is_list(x), entries)
  lapply(fitting, function(x) if (is_list(x)) plain_entries(x) else x)
}

to_anndata <- function(x) {
  parts <- parts_of(x)
  if (is.null(parts) && is_from_matrix_package(x)) parts <- list(assays = list(X = x))
  if (!is.null(parts)) plain_parts(parts)
}

# Objects in .rds and .RData files.
#
# eSets are read from their attributes. Any generic, even inherits(), would look for the package of
# the class, and that of CountDataSet is retired.

load_objects <- function(path, single) {
  if (single) {
    return(unpacked(stats::setNames(list(suppressWarnings(readRDS(path))), "")))
  }
  loaded <- new.env()
  suppressWarnings(load(path, loaded))
  unpacked(as.list(loaded, sorted = TRUE))
}

# A plain list that is not one experiment stands for its elements.
unpacked <- function(objects) {
  do.call(c, lapply(seq_along(objects), function(at) {
    x <- objects[[at]]
    if (class_name(x) != "list" || !length(x) || !is.null(parts_of(x))) {
      return(objects[at])
    }
    inner <- if (is.null(names(x))) seq_along(x) else names(x)
    stats::setNames(x, if (length(objects) > 1) paste0(names(objects)[at], "$", inner) else inner)
  }))
}

class_name <- function(x) c(attr(x, "class"), if (!is.null(attr(x, "dim"))) "matrix", typeof(x))[1]

# An experiment's assays, samples and genes; NULL for any other object.
parts_of <- function(x) {
  slots <- attributes(x)
  if (!is.null(slots$assayData)) {
    list(
      assays = as.list(slots$assayData, sorted = TRUE),
      samples = attr(slots$phenoData, "data"),
      genes = attr(slots$featureData, "data"),
      on_array = any(nzchar(slots$annotation))
    )
  } else if (!is.null(slots$assays) && !is.null(slots$colData)) {
    suppressMessages(loadNamespace("SummarizedExperiment"))
    x <- suppressMessages(BiocGenerics::updateObject(x, check = FALSE))
    assays <- as.list(SummarizedExperiment::assays(x))
    if (is.null(names(assays))) names(assays) <- seq_along(assays)
    list(
      assays = assays,
      samples = SummarizedExperiment::colData(x),
      genes = SummarizedExperiment::rowData(x),
      own = S4Vectors::metadata(x)$uc_bridge
    )
  } else if (class_name(x) %in% c("DGEList", "EList")) {
    attributes(x) <- slots["names"]
    list(
      assays = x[intersect(c("counts", "E"), names(x))],
      samples = if (is.null(x[["targets"]])) x[["samples"]] else x[["targets"]],
      genes = x[["genes"]]
    )
  } else if (class_name(x) == "list" && all(tximport_assays %in% names(x))) {
    list(assays = x[tximport_assays])
  }
}

tximport_assays <- c("counts", "abundance", "length")

is_sparse <- function(x) identical(attr(attr(x, "class"), "package"), "Matrix")

is_table <- function(x) {
  is_sparse(x) || "data.frame" %in% attr(x, "class") || (!isS4(x) && is.matrix(x))
}

# Without its package, a sparse matrix has no dimensions.
with_methods <- function(x) {
  if (is_sparse(x)) loadNamespace("Matrix")
  x
}

list_objects <- function(path, single) {
  objects <- load_objects(path, single)
  lapply(seq_along(objects), function(at) {
    x <- objects[[at]]
    parts <- parts_of(x)
    kind <- if (length(parts$assays)) "experiment" else if (is_table(x)) "table" else "other"
    first <- with_methods(if (kind == "experiment") parts$assays[[1]] else x)
    shape <- if (kind == "other") c(0L, 0L) else dim(first)
    list(
      position = at, name = names(objects)[at], r_class = class_name(x), kind = kind,
      shape = as.list(shape[1:2]), assays = as.list(names(parts$assays)),
      is_cohort = is.raw(parts$own$python), on_array = isTRUE(parts$on_array)
    )
  })
}

# The columns that hold one plain value a row, as a list, since names may repeat.
plain_columns <- function(table) {
  columns <- lapply(as.list(table), function(column) {
    if (isS4(column) && class_name(column) == "Rle") column <- S4Vectors::decode(column)
    if (inherits(column, "POSIXt")) column <- format(column)
    if (isS4(column) || !is.atomic(column) || NCOL(column) > 1) {
      return(NULL)
    }
    if (is.factor(column)) {
      return(factor(unname(column), levels(column), ordered = is.ordered(column)))
    }
    if (inherits(column, "Date")) format(column) else as.vector(unclass(column))
  })
  list2DF(Filter(Negate(is.null), columns), nrow = NROW(table))
}

read_frame <- function(path, single, position) {
  x <- load_objects(path, single)[[position]]
  if (is_sparse(x)) x <- as.matrix(with_methods(x))
  if (is.data.frame(x)) {
    rows <- if (.row_names_info(x) > 0) rownames(x)
    return(list(rows = as.list(rows), table = plain_columns(x)))
  }
  list(rows = as.list(rownames(x)), columns = as.list(colnames(x)), values = unname(as.matrix(x)))
}

read_experiment <- function(path, single, position, assays) {
  parts <- parts_of(load_objects(path, single)[[position]])
  first <- with_methods(parts$assays[[1]])
  list(
    assays = lapply(parts$assays[unlist(assays)], function(assay) unname(as.matrix(assay))),
    sample_ids = as.list(colnames(first)), samples = plain_columns(parts$samples),
    gene_ids = as.list(rownames(first)), genes = plain_columns(parts$genes),
    own = parts$own
  )
}

# Objects in .rds and .RData files.

source("bridge/values.R", local = TRUE)
source("bridge/experiments.R", local = TRUE)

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
    if (class_name(x) != "list" || !length(x) || is_tximport(x)) {
      return(objects[at])
    }
    inner <- if (is.null(names(x))) seq_along(x) else names(x)
    stats::setNames(x, if (length(objects) > 1) paste0(names(objects)[at], "$", inner) else inner)
  }))
}

tximport_assays <- c("counts", "abundance", "length")

is_tximport <- function(x) class_name(x) == "list" && all(tximport_assays %in% names(x))

is_table <- function(x) {
  is_from_matrix_package(x) || "data.frame" %in% attr(x, "class") || (!isS4(x) && is.matrix(x))
}

list_objects <- function(path, single) {
  objects <- load_objects(path, single)
  unname(Map(described, objects, names(objects)))
}

# The content comes along, since opening the file is most of the time that reading takes. A cohort
# is read whole. Anything else stays in R until Python has chosen a part.
described <- function(x, name) {
  parts <- if (is_tximport(x)) list(assays = x[tximport_assays]) else parts_of(x)
  kind <- if (length(parts$assays)) "experiment" else if (is_table(x)) "table" else "other"
  content <- switch(kind, experiment = parts, table = with_methods(x))
  shape <- switch(kind, experiment = shape_of(parts), table = dim(x), other = c(0L, 0L))
  list(
    content = if (is_cohort(parts)) plain_parts(parts) else tagged("stored", content),
    name = name, r_class = class_name(x), kind = kind,
    shape = as.list(shape[1:2]), assays = as.list(names(parts$assays)),
    is_cohort = is_cohort(parts), on_array = any(nzchar(attr(x, "annotation")))
  )
}

is_cohort <- function(parts) {
  own <- parts$uns[["uc_bridge"]]
  is.list(own) && (is.raw(own$python) || ".anndata" %in% names(parts$uns)) &&
    "X" %in% names(parts$assays)
}

# As a file would have them, which is what the readers of tables know.
with_dates_as_text <- function(table) {
  is_time <- vapply(table, inherits, NA, c("Date", "POSIXct"))
  is_span <- vapply(table, inherits, NA, "difftime")
  columns <- as.list(table)
  columns[is_time] <- lapply(columns[is_time], format)
  columns[is_span] <- lapply(columns[is_span], as.numeric)
  list2DF(columns, nrow = nrow(table))
}

read_frame <- function(stored) {
  x <- stored[[1]]
  if (is_from_matrix_package(x) || !is.data.frame(x)) {
    values <- unname(as.matrix(x))
    return(list(rows = as.list(rownames(x)), columns = as.list(colnames(x)), values = values))
  }
  rows <- if (.row_names_info(x) > 0) rownames(x)
  list(rows = as.list(rows), table = with_dates_as_text(plain_table(x)))
}

read_experiment <- function(stored, assays) {
  parts <- plain_parts(stored[[1]], unlist(assays))
  parts[c("obs", "var")] <- lapply(parts[c("obs", "var")], with_dates_as_text)
  parts
}

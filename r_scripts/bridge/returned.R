# What pandas and numpy cannot hold of a value travels with it, and is put back when it returns.
# uc_bridge/r/vectors.py is the other half.

with_original <- function(x, original) {
  if (!isTRUE(current$is_bare)) {
    attr(x, "uc_bridge_original") <- suppressWarnings(serialize(original, NULL, xdr = FALSE))
  }
  x
}

has_more_than <- function(x, known) !all(names(attributes(x)) %in% known)

loses_in_python <- function(x) {
  if (is.null(attributes(x))) {
    is.character(x) && length(x) != 1 && all(is.na(x))
  } else if (is.factor(x)) {
    any(has_more_than(x, c("levels", "class", "names")), inherits(x, "AsIs"))
  } else {
    any(
      has_more_than(x, c("names", "dim", "dimnames")), length(dim(x)) == 1,
      !is.null(names(dimnames(x))), !is.double(x) && anyNA(x)
    )
  }
}

frame_loses_in_python <- function(x) {
  length(oldClass(x)) > 1 || has_more_than(x, c("names", "row.names", "class")) ||
    any(vapply(x, column_loses_in_python, NA))
}

column_loses_in_python <- function(x) loses_in_python(x) || !is.null(names(x))

from_returned <- function(x, bytes) {
  original <- unserialize(bytes)
  if (isS4(original)) {
    package <- attr(class(original), "package")
    suppressMessages(loadNamespace(package))
    note_packages(package)
  }
  result <- like(x, original)
  # A data.table needs room for more columns, which serialising takes away.
  if (inherits(result, "data.table")) data.table::setalloccol(result) else result
}

# The original if Python has not changed it. Otherwise, what R would have kept of it in that change.
like <- function(x, original) {
  if (is.data.frame(x)) {
    like_table(x, original)
  } else if (!is.list(x) && is_unchanged(x, original)) {
    original
  } else if (is_unchanged_column(x, original)) {
    `names<-`(original, names(x))
  } else if (is.factor(x)) {
    like_factor(x, original)
  } else if (!is.object(x) && !is.object(original) && has_same_labels(x, original)) {
    `attributes<-`(x, attributes(original))
  } else {
    x
  }
}

# A column that pandas takes from a table has the table's row names.
is_unchanged_column <- function(x, original) {
  is.atomic(x) && !is.null(names(x)) && is_unchanged(unname(x), original)
}

like_factor <- function(x, original) {
  if (has_same_levels(x, original)) attr(x, "contrasts") <- attr(original, "contrasts")
  x
}

has_same_levels <- function(x, y) identical(levels(x), levels(y)) && is.ordered(x) == is.ordered(y)

has_same_labels <- function(x, y) {
  labels <- function(z) {
    if (length(dim(z)) > 1) list(dim(z), rownames(z), colnames(z)) else list(length(z), names(z))
  }
  identical(labels(x), labels(y))
}

is_unchanged <- function(x, original) has_same_labels(x, original) && has_same_values(x, original)

has_same_values <- function(x, y) {
  missing <- as.vector(is.na(y))
  if (!has_same_levels(x, y) || !identical(missing, as.vector(is.na(x)))) {
    return(FALSE)
  }
  kind <- function(z) c(inherits(z, c("POSIXt", "difftime", "Date"), TRUE) > 0, is.character(z))
  if (all(missing) || !identical(kind(x), kind(y))) {
    return(all(missing))
  }
  if (any(kind(y)[1:3])) { # Python holds times to the microsecond.
    return(all(abs(as.numeric(x, units = "secs") - as.numeric(y, units = "secs"))[!missing] < 1e-6))
  }
  all(c(unclassed(x)) == c(unclassed(y)), na.rm = TRUE)
}

like_table <- function(x, original) {
  flat <- if (isS4(original)) as_plain_frame(original) else original
  has_same_rows <- any(vapply(list(rownames(flat), rownames(original)), identical, NA, rownames(x)))
  is_same <- has_same_rows && identical(names(x), names(flat))
  if (is_same && all(unlist(Map(has_same_values, x, flat)))) {
    return(original)
  }
  for (name in intersect(names(x), names(flat))) x[[name]] <- like(x[[name]], flat[[name]])
  if (isS4(original) && all(names(flat) %in% names(x))) {
    like_s4_table(x, original, flat)
  } else {
    like_numbered_table(x, original)
  }
}

# Neither of these classes has row names.
like_numbered_table <- function(x, original) {
  if (is.character(attr(x, "row.names"))) {
    x
  } else if (inherits(original, c("grouped_df", "rowwise_df"))) {
    dplyr::dplyr_reconstruct(x, original)
  } else if (inherits(original, "data.table")) {
    data.table::as.data.table(x)
  } else {
    x
  }
}

# Rows that were selected or sorted, and columns that were added or set, are so in the original.
like_s4_table <- function(x, original, flat) {
  rows <- match(rownames(x), rownames(flat))
  if (anyNA(rows)) {
    return(as_s4_frame(x))
  }
  result <- original[rows, , drop = FALSE]
  for (name in names(x)) {
    if (!name %in% names(flat) || !has_same_values(x[[name]], flat[[name]][rows])) {
      result[[name]] <- x[[name]]
    }
  }
  if (setequal(names(x), names(result))) result[, names(x), drop = FALSE] else result
}

as_plain_frame <- function(x) {
  frame <- plain_table(x)
  if (!is.null(rownames(x))) rownames(frame) <- make.unique(rownames(x))
  frame
}

as_s4_frame <- function(x) {
  rows <- attr(x, "row.names")
  S4Vectors::DataFrame(x, row.names = if (is.character(rows)) rows, check.names = FALSE)
}

# Row numbers -------------------------------------------------------------------------------------

# Integer row names are either labels, such as Entrez IDs, or the numbers of selected rows, which
# pandas counts from 0. The table that the rows came from tells which. `count` is 0 for labels.
from_integer_rows <- function(x, count, is_named) {
  current$tables <- c(current$tables, list(list(table = x, count = count, is_named = is_named)))
  x
}

# Rows that pandas selected from a table which R has too get that table's numbers, or
# `d[rownames(part), ]` would be one row out.
with_row_numbers <- function(arguments) {
  numbered <- Filter(function(each) each$count > 0, known_tables())
  for (at in seq_along(current$tables)) {
    sent <- current$tables[[at]]
    if (sent$count > 0 || sent$is_named || !is.integer(attr(sent$table, "row.names"))) next
    part <- `attr<-`(sent$table, "row.names", attr(sent$table, "row.names") + 1L)
    whole <- Find(function(each) is_part_of(part, each$table), numbered)
    if (is.null(whole)) next
    arguments[vapply(arguments, identical, NA, sent$table)] <- list(part)
    current$tables[[at]] <- list(table = part, count = whole$count)
  }
  arguments
}

is_part_of <- function(x, table) {
  shared <- intersect(names(x), names(table))
  shared_columns(x, attr(x, "row.names"), table) == length(shared) &&
    any(vapply(shared, function(name) length(unique(table[[name]])) > 1, NA))
}

known_tables <- function() {
  c(
    current$tables, numbered_tables(current$arguments), unlist(unname(this_r$tables), FALSE),
    numbered_tables(as.list(globalenv(), all.names = TRUE))
  )
}

numbered_tables <- function(values) {
  unlist(recursive = FALSE, lapply(unname(values), function(x) {
    if (is.data.frame(x)) {
      if (.row_names_info(x) < 0) list(list(table = x, count = nrow(x)))
    } else if (is.list(x) && !is.object(x)) {
      numbered_tables(x)
    }
  }))
}

# `d <- na.omit(d)` leaves no other trace of the table that Python sent.
remember_tables <- function(values) {
  if (is.null(this_r$tables)) this_r$tables <- list()
  for (name in names(values)) {
    this_r$tables[[name]] <- c(current$tables, numbered_tables(values[name]))
  }
}

# The length of the numbered table that has most of these rows' columns, or NULL.
selected_among <- function(x, rows) {
  if (isTRUE(current$is_bare)) {
    return(NULL)
  }
  known <- known_tables()
  shared <- vapply(known, function(each) shared_columns(x, rows, each$table), 0)
  count <- if (any(shared > 0)) known[[which.max(shared)]]$count
  if (isTRUE(count > 0)) count
}

shared_columns <- function(x, rows, table) {
  at <- match(rows, attr(table, "row.names"))
  is_same <- function(name) identical(as.vector(x[[name]]), as.vector(table[[name]][at]))
  if (anyNA(at)) 0 else sum(vapply(intersect(names(x), names(table)), is_same, NA))
}

# Values between R and Python. uc_bridge/r/wire.py describes how they travel.

# The worker builds with these what is more than a vector with attributes.

from_packed <- function(bytes, count, missing, is_ascii) {
  text <- readBin(bytes, "character", count)
  if (!is_ascii) Encoding(text) <- "UTF-8"
  text[missing] <- NA
  text
}

from_compressed <- function(rows, starts, values, shape) {
  loadNamespace("Matrix")
  note_packages("Matrix")
  class <- if (is.logical(values)) "lgCMatrix" else "dgCMatrix"
  methods::new(class, i = rows, p = starts, x = values, Dim = shape)
}

from_formula <- function(text, opened) {
  current$opened <- opened
  parsed <- str2lang(text)
  if (!is.call(parsed) || !identical(parsed[[1]], as.name("~"))) {
    stop("'", text, "' is not a formula. Write one such as '~ sex + responder'.", call. = FALSE)
  }
  eval(parsed, globalenv())
}

from_code <- function(text, opened) {
  current$opened <- opened
  structure(list(str2lang(text)), class = "uc_bridge_code")
}

from_empty <- function() structure(empty_argument(), class = "uc_bridge_code")

packed <- function(text) {
  missing <- if (anyNA(text)) which(is.na(text)) else integer()
  list(writeBin(enc2utf8(as.vector(text)), raw(), useBytes = TRUE), missing)
}

# A value as Python can hold it: vectors and lists as they are, and a tagged list for the rest.
plain <- function(x) {
  if (is.null(x)) {
    x
  } else if (is.object(x) && cannot_return(x)) {
    hold(x)
  } else if (is_vector(x)) {
    if (loses_in_python(x)) with_original(x, x) else x
  } else if (is_list(x)) {
    items <- lapply(x, plain)
    if (has_more_than(x, "names")) with_original(items, `[<-`(x, TRUE, list(NULL))) else items
  } else {
    plain_object(x)
  }
}

plain_object <- function(x) {
  if (inherits(x, "POSIXlt")) {
    with_original(as.POSIXct(x), x)
  } else if (is_frame(x)) {
    frame <- tagged_frame(x, if (.row_names_info(x) > 0) attr(x, "row.names"))
    if (frame_loses_in_python(x)) with_original(frame, x) else frame
  } else if (inherits(x, "DataFrame")) {
    with_original(tagged_frame(plain_table(x), rownames(x), x), x)
  } else if (is_bare_sparse(x)) {
    tagged("sparse", x@i, x@p, x@x, x@Dim)
  } else {
    hold(x)
  }
}

# Python sends no integer beyond 2^53.
cannot_return <- function(x) {
  if (isS4(x) || isTRUE(current$is_bare)) {
    FALSE
  } else if (is.data.frame(x)) {
    any(vapply(Filter(is.object, unclass(x)), cannot_return, NA))
  } else {
    inherits(x, "integer64") && any(abs(suppressWarnings(unclassed(x))) >= 2^53, na.rm = TRUE)
  }
}

# The bits of an integer64 would read as a tiny double.
unclassed <- function(x) {
  if (!inherits(x, "integer64")) {
    return(unclass(x))
  }
  unclass(`attributes<-`(bit64::as.double.integer64(x), attributes(x)))
}

is_plain <- function(x) {
  is.null(x) || is_vector(x) || is_frame(x) || is_bare_sparse(x) ||
    inherits(x, c("POSIXlt", "DataFrame"))
}

tagged <- function(tag, ...) `oldClass<-`(list(...), tag)

tagged_frame <- function(x, rows, original = x) {
  columns <- unname(as.list(x))
  sources <- as.list(original)
  for (at in which(vapply(sources, function(y) is.atomic(y) && column_loses_in_python(y), NA))) {
    place <- if (isS4(original)) match(names(sources)[at], names(x)) else at
    if (!is.na(place)) columns[[place]] <- with_original(columns[[place]], sources[[at]])
  }
  # One buffer becomes one block of pandas, with no further copy.
  if (length(columns) > 1 && all(vapply(columns, is_bare_double, NA))) {
    columns <- unlist(columns, use.names = FALSE)
  }
  tagged("frame", columns, names(x), rows, nrow(x), if (is.integer(rows)) selected_among(x, rows))
}

is_bare_double <- function(x) is.double(x) && is.null(attributes(x))

is_vector <- function(x) {
  known <- c(
    "factor", "ordered", "Date", "POSIXct", "POSIXt", "difftime", "table", "AsIs", "matrix",
    "array", "integer64"
  )
  typeof(x) %in% c("logical", "integer", "double", "character", "raw") &&
    !isS4(x) && all(oldClass(x) %in% known) && has_plain_labels(x)
}

has_plain_labels <- function(x) {
  if (inherits(x, c("factor", "POSIXct", "difftime"))) {
    return(length(dim(x)) <= 1 && !anyNA(levels(x)))
  }
  if (is.raw(x)) {
    return(is.null(attributes(x)))
  }
  length(dim(x)) <= 2 || is.null(dimnames(x))
}

is_column <- function(x) {
  (is.numeric(x) && is.null(attributes(x))) || (is_vector(x) && length(dim(x)) <= 1 && !is.raw(x))
}

is_frame <- function(x) is.data.frame(x) && all(vapply(x, is_column, NA))

is_list <- function(x) {
  typeof(x) == "list" && !is.object(x) && is.null(dim(x)) &&
    all(!is.na(names(x)), nzchar(names(x)), !duplicated(names(x)))
}

# SciPy has no place for row and column names.
is_bare_sparse <- function(x) {
  isS4(x) && class(x) %in% c("dgCMatrix", "lgCMatrix") && !any(lengths(x@Dimnames)) &&
    (is.double(x@x) || !anyNA(x@x))
}

# A data frame or DataFrame, as a data frame with one plain value in each cell and no row names.
plain_table <- function(table, rows = NROW(table)) list2DF(flat_columns(table), nrow = rows)

flat_columns <- function(table) {
  columns <- as.list(table)
  do.call(c, c(list(list()), unname(Map(flat_column, columns, names(columns)))))
}

flat_column <- function(x, name) {
  if (length(dim(x)) == 2) {
    inner <- flat_columns(if (is.matrix(x)) as.data.frame(unclassed(x)) else x)
    names(inner) <- if (length(inner) == 1) name else sprintf("%s.%s", name, names(inner))
    return(inner)
  }
  if (inherits(x, "Rle")) x <- S4Vectors::decode(x)
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  column <- if (is_column(x)) {
    x
  } else if (is.factor(x)) {
    factor(x, levels(x), ordered = is.ordered(x))
  } else if (is.list(x) || inherits(x, "AtomicList")) {
    vapply(as.list(x), paste, "", collapse = ", ")
  } else if (is_column(unclass(x))) {
    as.vector(unclassed(x))
  } else {
    as.character(x)
  }
  `names<-`(list(unname(column)), name)
}

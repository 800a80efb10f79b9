# Fitting Python's arguments to an R function: the spelling of keywords, and the kind of table.

argument_names <- function(name, where) as.list(formal_names(find_function(name, where), name))

own_formals <- function(fun) {
  if (identical(fun, rep)) {
    return(c("x", "times", "each", "length.out"))
  }
  if (!is.null(args(fun))) names(formals(args(fun)))
}

# A generic names few of its arguments: most are those of its methods.
formal_names <- function(fun, name) {
  unique(unlist(lapply(with_its_methods(fun, bare_name(name)), own_formals), use.names = FALSE))
}

with_its_methods <- function(fun, name) {
  methods <- if (is_generic(fun)) {
    lapply(methods::findMethods(fun), function(method) {
      if (!is.primitive(method)) with_its_methods(methods::unRematchDefinition(method), name)
    })
  } else if (is.primitive(fun) || "UseMethod" %in% all.names(body(fun))) {
    home <- if (is.primitive(fun)) baseenv() else environment(fun)
    homes <- list(home, topenv(home)$.__S3MethodsTable__., globalenv())
    lapply(Filter(is.environment, homes), function(home) {
      found <- as.character(names(home))
      Filter(is.function, mget(found[startsWith(found, paste0(name, "."))], home))
    })
  }
  c(fun, unlist(methods, use.names = FALSE))
}

python_keywords <- c(
  "and", "as", "class", "def", "del", "for", "from", "global", "if", "import", "in", "is", "lambda",
  "not", "or", "pass", "raise", "return", "try", "while", "with"
)

# The keywords as R spells them: `na.rm` for `na_rm`, and `lambda` for `lambda_`.
respelt <- function(arguments, fun, name) {
  keywords <- names(arguments)
  open <- grepl("_", keywords, fixed = TRUE)
  if (!any(open)) {
    return(keywords)
  }
  meant <- spelling(keywords, own_formals(fun))
  open <- open & is.na(meant)
  if (any(open) && !identical(fun, list) && !identical(fun, c)) {
    is_label <- vapply(arguments[open], is_code, NA)
    passed <- passed_functions(arguments, fun)
    meant[open] <- spelling_in_dots(keywords[open], is_label, fun, bare_name(name), passed)
  }
  stripped <- sub("_$", "", keywords)
  ifelse(is.na(meant), ifelse(stripped %in% python_keywords, stripped, keywords), meant)
}

spelling <- function(keywords, known) {
  known <- as.character(known)
  dotted <- known[match(sub("_$", "", keywords), chartr(".", "_", known))]
  ifelse(keywords %in% known, keywords, dotted)
}

# Those that tapply() and its like hand their dots to.
passed_functions <- function(arguments, fun) {
  takes_names <- any(c("FUN", "fun", "f", ".f") %in% own_formals(fun))
  found <- lapply(unname(arguments), function(x) {
    if (is_code(x)) x <- x[[1]]
    if (takes_names && is.character(x) && length(x) == 1 && nzchar(x)) x <- as.name(x)
    passed <- if (is.function(x)) x else function_named(x, globalenv())
    if (!is.null(passed)) with_its_methods(passed, generic_name(passed))
  })
  unlist(found)
}

generic_name <- function(fun) {
  for (call in calls_in(body(fun), "UseMethod")) if (is.character(call[[2]])) return(call[[2]])
  if (is_generic(fun)) as.character(fun@generic) else ""
}

function_named <- function(x, home) {
  if (is.name(x) && nzchar(x)) {
    get0(as.character(x), home, mode = "function")
  } else if (is.call(x) && deparse(x[[1]])[1] %in% c("::", ":::", "function")) {
    # A package that is not loaded yet is only suggested, and may be absent or slow to load.
    is_there <- identical(x[[1]], quote(`function`)) || isNamespaceLoaded(as.character(x[[2]]))
    found <- if (is_there) tryCatch(eval(x, home), error = function(condition) NULL)
    if (is.function(found)) found
  }
}

# The calls within an expression that have this name as their function or as an argument.
calls_in <- function(expression, name) {
  if (!is.call(expression) || !name %in% all.names(expression)) {
    return(list())
  }
  parts <- as.list(expression)
  is_direct <- any(vapply(parts, identical, NA, as.name(name)))
  c(if (is_direct) list(expression), unlist(lapply(parts, calls_in, name)))
}

# Follows the dots from function to function, nearest first, to one that names each keyword.
# Where a function collects its dots, a keyword may be a label, as in data.frame(), and stays NA.
# One that nothing names or collects would be dropped in silence, and is refused.
spelling_in_dots <- function(keywords, is_label, fun, name, passed) {
  meant <- rep(NA_character_, length(keywords))
  level <- c(with_its_methods(fun, name), passed)
  seen <- collectors <- list()
  for (depth in 1:6) {
    meant[is.na(meant)] <- spelling(keywords[is.na(meant)], unlist(lapply(level, own_formals)))
    if (!anyNA(meant)) {
      return(meant)
    }
    if (depth == 1 && names_are_labels(fun, name)) {
      return(meant)
    }
    level <- Filter(function(f) "..." %in% own_formals(f), level)
    seen <- c(seen, level)
    uses <- lapply(level, use_of_dots)
    collectors <- c(collectors, level[vapply(uses, `[[`, NA, "collects")])
    level <- unlist(lapply(uses, `[[`, "receivers"))
    level <- level[!duplicated(c(seen, level))[length(seen) + seq_along(level)]]
    if (length(level) == 0) break
  }
  open <- is.na(meant) & !is_label
  meant[open] <- spelling(keywords[open], unlist(lapply(collectors, options_read_by)))
  if (anyNA(meant) && length(c(collectors, level)) == 0) {
    stop(
      name, " has no argument ", paste0("`", keywords[is.na(meant)], "`", collapse = " or "),
      ", with underscores or with dots. Check the spelling in its help.",
      call. = FALSE
    )
  }
  meant
}

# The commonest of the functions whose dots are named by the user. The rest are found out slowly.
names_are_labels <- function(fun, name) {
  name %in% c("data.frame", "DataFrame", "cbind", "rbind", "aes", "labs", "table", "structure") ||
    environmentName(environment(fun)) %in% c("dplyr", "tidyr", "tibble")
}

use_of_dots <- function(fun) {
  if (is.primitive(fun)) {
    return(list(collects = TRUE))
  }
  collecting <- c("match.call", "sys.call", "...names", "...elt", "..1", ".Internal")
  collects <- any(collecting %in% all.names(body(fun)))
  receivers <- NULL
  for (call in calls_in(body(fun), "...")) {
    receiver <- function_named(call[[1]], environment(fun))
    name <- bare_name(deparse(call[[1]])[1])
    if (name %in% c("chkDots", "NextMethod", "callNextMethod", "FUN")) next
    if (is.null(receiver) || is.primitive(receiver)) {
      collects <- TRUE
    } else {
      receivers <- c(receivers, with_its_methods(receiver, name))
    }
  }
  list(collects = collects, receivers = receivers)
}

# Options are read from collected dots by name, or handed by do.call() to a function close by.
options_read_by <- function(fun) {
  home <- if (!is.primitive(fun)) topenv(environment(fun))
  if (is.null(home) || environmentName(home) == "base") {
    return(NULL)
  }
  if (environmentName(home) == "graphics") {
    return(get(".Pars", home))
  }
  words <- unique(all.names(body(fun)))
  close_by <- Filter(is.function, mget(intersect(words, names(home)), home))
  elements <- lapply(calls_in(body(fun), "$"), function(call) deparse(call[[length(call)]])[1])
  c(unlist(lapply(close_by, own_formals)), unlist(elements), texts_in(body(fun)))
}

texts_in <- function(x) if (is.call(x)) unlist(lapply(x, texts_in)) else if (is.character(x)) x

# A matrix, a data frame and S4Vectors' DataFrame are all one DataFrame in Python. An argument that
# takes only one of them gets that one.
with_fitting_tables <- function(arguments, fun, name) {
  is_other_table <- function(x) inherits(x, "DataFrame") || (is.matrix(x) && !is.null(colnames(x)))
  if (any(vapply(arguments, is_other_table, NA))) {
    is_model <- any(vapply(arguments, is_formula, NA))
    is_tidy <- environmentName(environment(fun)) %in% c("dplyr", "tidyr", "ggplot2", "ggpubr")
    takers <- c("annotation_col", "annotation_row", if (is_model || is_tidy) c("data", ".data"))
    for (at in bound_to(takers, arguments, fun, name)) {
      x <- arguments[[at]]
      if (is_other_table(x)) arguments[[at]] <- if (isS4(x)) as_plain_frame(x) else as.data.frame(x)
    }
  }
  takers <- switch(bare_name(name),
    `colData<-` = , `rowData<-` = , `mcols<-` = seq_along(arguments)[-1],
    aggregateAcrossCells = , summarizeAssayByGroup = bound_to("ids", arguments, fun, name)
  )
  for (at in takers) {
    if (is.data.frame(arguments[[at]])) arguments[[at]] <- as_s4_frame(arguments[[at]])
  }
  arguments
}

# The positions of the arguments that R would bind to these parameters.
bound_to <- function(parameters, arguments, fun, name) {
  keywords <- c(names(arguments), character(length(arguments)))[seq_along(arguments)]
  free <- setdiff(formal_names(fun, name), c(keywords, "..."))
  keywords[!nzchar(keywords)] <- free[seq_len(sum(!nzchar(keywords)))]
  which(keywords %in% parameters)
}

# Fitting Python's arguments to an R function: the spelling of keywords, and the kind of table.

argument_names <- function(name, where) as.list(formal_names(find_function(name, where), name))

own_formals <- function(fun) {
  if (identical(fun, rep)) {
    return(c("x", "times", "each", "length.out"))
  }
  if (identical(fun, utils::write.csv)) fun <- utils::write.table
  if (!is.primitive(fun)) {
    return(names(formals(fun)))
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
  } else if (name %in% c(.S3PrimitiveGenerics, "[", "[[", "cbind", "rbind") || is_s3_generic(fun)) {
    home <- if (is.primitive(fun)) baseenv() else environment(fun)
    homes <- list(home, topenv(home)$.__S3MethodsTable__., globalenv())
    lapply(Filter(is.environment, homes), function(home) {
      found <- as.character(names(home))
      Filter(is.function, mget(found[startsWith(found, paste0(name, "."))], home))
    })
  }
  c(fun, unlist(unname(methods)))
}

is_s3_generic <- function(fun) "UseMethod" %in% all.names(body(fun))

python_keywords <- c(
  "and", "as", "class", "def", "del", "for", "from", "global", "if", "import", "in", "is", "lambda",
  "not", "or", "pass", "raise", "return", "try", "while", "with"
)

# The keywords as R spells them: `na.rm` for `na_rm`, and `lambda` for `lambda_`. One with an
# underscore that no function names is refused, since R would drop it or take it for data.
respelt <- function(arguments, fun, name) {
  keywords <- names(arguments)
  if (!any(grepl("_", keywords, fixed = TRUE))) {
    return(keywords)
  }
  name <- bare_name(name)
  meant <- spelling(keywords, c(own_formals(fun), grep("_", keywords, invert = TRUE, value = TRUE)))
  open <- which(is.na(meant))
  if (length(open) == 0) {
    return(meant)
  }
  functions <- c(with_its_methods(fun, name), passed_functions(arguments, fun))
  classes <- c("default", unlist(lapply(arguments, .class2)))
  found <- spelling_in_dots(keywords[open], functions, classes, takes_labels(fun, name))
  meant[open] <- found$meant
  # igraph's plot() makes up its own from the attributes of a graph.
  of_graph <- if (name == "plot") grep("^(vertex|edge)_", keywords, value = TRUE)
  unnamed <- c(python_keywords, chartr("_", ".", of_graph))
  meant[is.na(meant)] <- spelling(keywords[is.na(meant)], unnamed)
  if (anyNA(meant) && !found$takes_labels) refuse_keyword(keywords[is.na(meant)][1], name)
  ifelse(is.na(meant), keywords, meant)
}

refuse_keyword <- function(keyword, name) {
  stop(
    "No argument `", keyword, "` was found in ", name, " or in what it calls. Check its help. ",
    "If R spells it with dots, pass **{'", chartr("_", ".", keyword), "': value}. ",
    "To send it as it is, write the call in ucb.r.run.",
    call. = FALSE
  )
}

spelling <- function(keywords, known) {
  known <- as.character(known)
  in_python <- chartr(".", "_", known)
  at <- match(keywords, c(known, in_python, paste0(in_python, "_")))
  rep(known, 3)[at]
}

# Those that tapply() and its like hand their dots to.
passed_functions <- function(arguments, fun) {
  takes_names <- any(c("FUN", "fun", "f", ".f") %in% own_formals(fun))
  is_empty <- vapply(arguments, identical, NA, from_empty())
  found <- lapply(unname(arguments[!is_empty]), function(x) {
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
spelling_in_dots <- function(keywords, functions, classes, takes_labels) {
  meant <- rep(NA_character_, length(keywords))
  formals <- seen <- collectors <- NULL
  repeat {
    formals <- c(formals, unlist(lapply(functions, own_formals), use.names = FALSE))
    meant[is.na(meant)] <- spelling(keywords[is.na(meant)], formals)
    if (!anyNA(meant) || length(functions) == 0) break
    functions <- worth_following(functions, classes)
    uses <- lapply(functions, use_of_dots)
    takes_labels <- any(takes_labels, vapply(uses, `[[`, NA, "takes_labels"))
    collectors <- c(collectors, functions[vapply(uses, `[[`, NA, "collects")])
    receivers <- unlist(unname(lapply(uses, `[[`, "receivers")))
    receivers <- receivers[setdiff(names(receivers), seen)]
    seen <- c(seen, names(receivers))
    functions <- unlist(unname(Map(with_its_methods, receivers, names(receivers))))
  }
  if (anyNA(meant) && !takes_labels) {
    meant[is.na(meant)] <- spelling(keywords[is.na(meant)], options_read_by(collectors))
    # R takes the start of a name for the whole.
    starts <- unlist(lapply(nchar(keywords), function(count) substr(formals, 1, count)))
    meant[is.na(meant)] <- spelling(keywords[is.na(meant)], starts)
  }
  list(meant = meant, takes_labels = takes_labels)
}

# plot() and print() have hundreds of methods, and reading them all would take seconds.
worth_following <- function(functions, classes) {
  functions <- Filter(function(f) "..." %in% own_formals(f) && !is_tidy(f), functions)
  methods <- c(names(functions), character(length(functions)))[seq_along(functions)]
  fits <- vapply(methods, function(method) any(endsWith(method, paste0(".", classes))), NA)
  functions[fits | !nzchar(methods) | sum(nzchar(methods)) <= 20]
}

# Whether the user chooses the names in its dots, as in data.frame() and mutate().
takes_labels <- function(fun, name) {
  named <- c("list", "c", "switch", "aes", "structure", "transform", "new", "update", "initialize")
  if (name %in% named || is_tidy(fun)) {
    return(TRUE)
  }
  starts_with_dots <- function(f) !is.primitive(f) && identical(own_formals(f)[1], "...")
  if (!starts_with_dots(fun) || name == "par") {
    return(FALSE)
  }
  use <- use_of_dots(fun) # It may be no more than another name for a function with options.
  use$collects || all(vapply(use$receivers, starts_with_dots, NA))
}

is_tidy <- function(fun) {
  environmentName(environment(fun)) %in% c("dplyr", "tidyr", "tibble", "forcats", "rlang", "plyr")
}

use_of_dots <- function(fun) {
  calls <- calls_in(body(fun), "...")
  names <- vapply(calls, function(call) bare_name(deparse(call[[1]])[1]), "")
  receivers <- lapply(calls, function(call) function_named(call[[1]], environment(fun)))
  is_closure <- vapply(receivers, typeof, "") == "closure"
  reads_call <- any(c("match.call", "sys.call", ".Internal") %in% all.names(body(fun)))
  collects <- !is.primitive(fun) && any(!is_closure, reads_call, names %in% c("list2", "enquos"))
  list(
    receivers = `names<-`(receivers, names)[is_closure], collects = collects,
    # Nothing is known of what the user's own function does with the dots that it collects.
    takes_labels = (collects && !isNamespace(topenv(environment(fun)))) || "DataFrame" %in% names
  )
}

# Options are read from collected dots by name, or handed on by do.call() within the package.
options_read_by <- function(functions) {
  homes <- unique(lapply(functions, function(fun) topenv(environment(fun))))
  in_package <- lapply(homes, function(home) {
    switch(environmentName(home),
      base = , stats = , utils = , methods = NULL,
      graphics = get(".Pars", home),
      lapply(Filter(is.function, as.list(home, all.names = TRUE)), function(f) names(formals(f)))
    )
  })
  element <- function(call) deparse(call[[length(call)]])[1]
  bodies <- lapply(functions, body)
  by_name <- lapply(bodies, function(code) c(lapply(calls_in(code, "$"), element), texts_in(code)))
  unlist(c(by_name, in_package), use.names = FALSE)
}

texts_in <- function(x) if (is.call(x)) unlist(lapply(x, texts_in)) else if (is.character(x)) x

# A matrix, a data frame and S4Vectors' DataFrame are all one DataFrame in Python. An argument that
# takes only one of them gets that one.
with_fitting_tables <- function(arguments, fun, name) {
  is_other_table <- function(x) inherits(x, "DataFrame") || (is.matrix(x) && !is.null(colnames(x)))
  if (any(vapply(arguments, is_other_table, NA))) {
    is_model <- any(vapply(arguments, is_formula, NA))
    is_plot <- environmentName(environment(fun)) %in% c("ggplot2", "ggpubr")
    takers <- c("annotation_col", "annotation_row")
    if (any(is_model, is_plot, is_tidy(fun))) takers <- c(takers, "data", ".data")
    for (at in bound_to(takers, arguments, fun, name)) {
      x <- arguments[[at]]
      if (is_other_table(x)) arguments[[at]] <- if (isS4(x)) as_plain_frame(x) else as.data.frame(x)
    }
  }
  with_s4_tables(arguments, fun, name)
}

with_s4_tables <- function(arguments, fun, name) {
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
  free <- setdiff(as.character(formal_names(fun, name)), c(keywords, "..."))
  keywords[!nzchar(keywords)] <- free[seq_len(sum(!nzchar(keywords)))]
  which(keywords %in% parameters)
}

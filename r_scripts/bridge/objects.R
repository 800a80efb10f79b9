# Values that stay in R. Python gets a key, and a snapshot from which another R can restore them.
#
# Each is kept as a record: its `value`, the `variables` and `packages` that its code refers to, and
# whether it `can_change` in place. A package's own object has the `source` that fetches it.

kept <- new.env()
keys <- list2env(list(made = 0))

hold <- function(x) {
  # A method that returns its own object gives Python the object that it has already.
  same <- if (is.environment(x)) Filter(function(old) identical(old$value, x), current$received)
  if (length(same)) {
    return(tagged("again", names(same)[1]))
  }
  keys$made <- keys$made + 1
  key <- paste0(basename(tempdir()), Sys.getpid(), "-", keys$made)
  record <- record_of(x)
  snapshot <- snapshot_of(record)
  keep(key, record)
  # Without the packages that hold its methods, dim() or predict() would quietly do otherwise.
  namespaces <- if (!is.language(x) && is.null(record$source)) loadedNamespaces()
  kind <- if (is_figure(x)) "figure" else if (is.function(x)) "function" else "object"
  tagged("object", key, snapshot, class(x), namespaces, kind, record$can_change)
}

record_of <- function(x) {
  if (!is.null(current$export)) {
    record <- list(value = x, source = current$export, packages = current$packages)
    return(c(record, can_change = FALSE))
  }
  inside <- looked_into(x)
  if (isTRUE(current$is_bare)) {
    return(list(value = x, can_change = inside$can_change))
  }
  # What the methods in an environment will look for is unknown, and the workspace is about to go.
  all_of_them <- if (inside$can_change && !this_r$lasting) setdiff(ls(globalenv()), current$lent)
  variables <- variables_named(c(inside$names, all_of_them))
  packages <- packages_in_view(x)
  list(
    value = enclosed(x, variables), variables = variables, packages = packages,
    can_change = inside$can_change
  )
}

packages_in_view <- function(x) {
  of_class <- if (isS4(x)) Filter(isNamespaceLoaded, attr(class(x), "package"))
  packages <- c(of_class, scope$packages, current$packages, .packages())
  unique(packages[!packages %in% default_packages])
}

# A function of the workspace takes along its variables, and with them the functions that it calls.
enclosed <- function(x, variables) {
  is_loose <- function(f) is.function(f) && !isS4(f) && identical(environment(f), globalenv())
  if (this_r$lasting || !is_loose(x) || length(variables) == 0) {
    return(x)
  }
  home <- list2env(variables, parent = globalenv())
  for (name in names(Filter(is_loose, variables))) environment(home[[name]]) <- home
  `environment<-`(x, home)
}

# The names in the code among the elements and slots, and whether any of those has state. It goes a
# level at a time, since a dendrogram is deeper than R's stack.
looked_into <- function(x) {
  level <- list(x)
  found <- list(names = NULL, can_change = FALSE)
  while (length(level)) {
    types <- vapply(level, typeof, "")
    for (item in level[types %in% c("environment", "closure", "language", "externalptr", "S4")]) {
      found$can_change <- found$can_change || has_state(item)
      found$names <- c(found$names, names_in_code(item))
    }
    level <- inner_values(level, types)
  }
  found
}

has_state <- function(x) {
  switch(typeof(x),
    environment = !environmentIsLocked(x) || !all(vapply(ls(x), bindingIsLocked, NA, x)),
    closure = "<<-" %in% all.names(body(x)),
    externalptr = TRUE,
    FALSE
  )
}

names_in_code <- function(x) {
  if (is.call(x)) {
    all.names(x)
  } else if (typeof(x) == "closure" && identical(topenv(environment(x)), globalenv())) {
    setdiff(c(all.names(body(x)), unlist(lapply(formals(x), all.names))), names(formals(x)))
  }
}

# Labels hold no code, and a formula's environment is only read.
inner_values <- function(level, types) {
  slots <- unlist(lapply(level, attributes), recursive = FALSE)
  passed_over <- c("names", "class", "dim", "dimnames", "row.names", ".Environment")
  elements <- unlist(lapply(level[types == "list"], `attributes<-`, NULL), recursive = FALSE)
  c(elements, slots[!names(slots) %in% passed_over], use.names = FALSE)
}

# Those of the call's arguments and of the workspace, with any that their own code names.
variables_named <- function(wanted) {
  found <- list()
  while (length(wanted)) {
    arguments <- names(current$frame)[names(current$frame) %in% wanted]
    globals <- names(globalenv())[names(globalenv()) %in% wanted[!wanted %in% arguments]]
    new <- c(if (length(arguments)) mget(arguments, current$frame), mget(globals, globalenv()))
    found <- c(found, new)
    wanted <- setdiff(unlist(lapply(new, names_in_code)), names(found))
  }
  found
}

# Through a file, which the worker sends and removes: five times as fast as a growing raw vector.
snapshot_of <- function(record) {
  if (!is.null(record$source)) record["value"] <- list(NULL)
  path <- structure(tempfile(), class = "uc_bridge_file")
  # It warns of each attached package that an environment leads to.
  suppressWarnings(save_rds(`oldClass<-`(record, "uc_bridge_record"), path))
  path
}

# Not compressed, which would take nine tenths of the time.
save_rds <- function(x, path) {
  connection <- file(path, "wb")
  serialize(x, connection, xdr = FALSE)
  if (!identical(close(connection), 0L)) stop("Cannot write ", path, ". Free some space.")
}

keep <- function(key, record) {
  assign(key, record, envir = kept)
  current$kept <- c(current$kept, key)
}

from_kept <- function(key, snapshot, namespaces) {
  if (!is.null(snapshot)) {
    for (name in setdiff(namespaces, loadedNamespaces())) requireNamespace(name, quietly = TRUE)
    record <- unserialize(snapshot)
    if (!identical(oldClass(record), "uc_bridge_record")) record <- record_of(record)
    if (!is.null(record$source)) record$value <- eval(record$source)
    keep(key, unclass(record))
  }
  record <- get(key, kept, inherits = FALSE)
  if (record$can_change) current$received[[key]] <- record
  note_packages(record$packages)
  with_variables(record$value, record$variables)
}

# update() and step() run a model's call again, so its data is put in the workspace. Where that name
# has other data, the model's gets a new name.
with_variables <- function(x, variables) {
  for (name in names(variables)) {
    if (!exists(name, globalenv(), inherits = FALSE)) {
      lend(name, variables[[name]])
    } else if (!identical(get(name, globalenv()), variables[[name]])) {
      x <- with_argument_renamed(x, name, variables[[name]])
    }
  }
  x
}

with_argument_renamed <- function(x, name, value) {
  call <- if (is.list(x)) .subset2(x, "call") else attr(x, "call", exact = TRUE)
  uses <- if (is.call(call)) which(vapply(as.list(call), identical, NA, as.name(name)))
  if (length(uses)) {
    new_name <- basename(tempfile(paste0(".", name, "_")))
    lend(new_name, value)
    for (at in uses) call[[at]] <- as.name(new_name)
    if (is.list(x)) x[["call"]] <- call else attr(x, "call") <- call
  }
  x
}

lend <- function(name, value) {
  assign(name, value, envir = globalenv())
  current$lent <- c(current$lent, name)
}

# After each call: the keys that are now kept, and new snapshots of what the call may have changed.
end_call <- function() {
  if (length(current$lent)) suppressWarnings(rm(list = current$lent, envir = globalenv()))
  news <- if (length(current$kept) + length(current$received)) {
    list(as.character(current$kept), lapply(current$received, snapshot_of))
  }
  rm(list = names(current), envir = current)
  news
}

forget <- function(dropped) suppressWarnings(rm(list = dropped, envir = kept))

# What an RObject does ----------------------------------------------------------------------------

# R's function of that name, as code in the workspace would find it: with the S4 generics in view.
in_view <- function(name) get(name, globalenv(), mode = "function")

has_method <- function(x, generic) {
  finds <- function(class) !is.null(utils::getS3method(generic, class, TRUE, globalenv()))
  any(vapply(oldClass(x), finds, NA))
}

element_names <- function(x) {
  names <- if (typeof(x) == "list") {
    c(attr(x, "names"), names(x))
  } else if (is.environment(x)) {
    c(ls(as.environment(x)), if (inherits(x, "envRefClass")) ls(x$getClass()@refMethods))
  } else if (inherits(x, "SummarizedExperiment")) {
    names(SummarizedExperiment::colData(x))
  } else if (inherits(x, "eSet")) {
    Biobase::varLabels(x)
  } else if (inherits(x, "GenomicRanges")) {
    names(S4Vectors::mcols(x))
  } else if (inherits(x, "List")) {
    names(x)
  }
  setdiff(names, c("", NA))
}

slot_names <- function(x) {
  if (isS4(x) || !is.list(x)) setdiff(names(attributes(x)), c("class", "names"))
}

part_names <- function(x) as.list(union(element_names(x), slot_names(x)))

# What `$` gives, or else a slot or a named item. In a list, so that NULL means there is none.
part <- function(x, name) {
  if (name %in% element_names(x)) {
    list(value = element(x, name))
  } else if (name %in% slot_names(x)) {
    list(value = if (isS4(x)) methods::slot(x, name) else attr(x, name, exact = TRUE))
  } else if (name %in% names(x)) {
    list(value = item(x, name))
  } else if (!is.null(value <- unlisted_element(x, name))) {
    list(value = value)
  }
}

# Only a class's own method is asked: the `$` of a list would take any name that starts so.
unlisted_element <- function(x, name) {
  if (has_method(x, "$")) {
    element(x, name)
  } else if (typeof(x) == "S4") {
    by <- function(operator) tryCatch(operator(x, name), error = function(condition) NULL)
    value <- by(element)
    if (is.null(value)) by(`[[`) else value
  }
}

# Some classes list names that only `[[` finds.
element <- function(x, name) {
  value <- eval(call("$", quote(x), name), list(x = x), globalenv())
  is_listed_only <- is.null(value) && is.list(x) && name %in% setdiff(names(x), attr(x, "names"))
  if (is_listed_only) x[[name]] else value
}

# Whether one item is `x[[i]]`. Of ranges, experiments and matrices it is `x[i]`.
has_items <- function(x) {
  if (typeof(x) != "S4") {
    !is.atomic(x) || is.null(dim(x))
  } else if (inherits(x, "List")) {
    !inherits(x, "Ranges")
  } else {
    is.null(dim(x)) && !inherits(x, "Vector") && methods::hasMethod("[[", class(x))
  }
}

item <- function(x, at) operator(if (has_items(x)) "[[" else "[", x, at)

operator <- function(name, ...) in_view(name)(...)

# NULL stands for a subscript that is left empty.
subscripts <- function(given) replace(given, vapply(given, is.null, NA), empty_argument())

empty_argument <- function() unname(as.list(formals(function(x) NULL)))

selection <- function(x, given) eval(as.call(c(quote(`[`), quote(x), subscripts(given))))

with_selection <- function(x, given, value) {
  eval(as.call(c(quote(`[<-`), quote(x), subscripts(given), value = quote(value))))
}

with_item <- function(x, at, value) {
  operator(if (has_items(x)) "[[<-" else "[<-", x, at, value = value)
}

with_part <- function(x, name, value) {
  if (name %in% element_names(x) || !name %in% slot_names(x)) {
    if (is.atomic(x) && !has_method(x, "$<-")) {
      return(with_item(x, name, value))
    }
    return(eval(call("$<-", quote(x), name, value = quote(value))))
  }
  if (!isS4(x)) {
    return(`attr<-`(x, name, value))
  }
  if (is.data.frame(value) && inherits(methods::slot(x, name), "DataFrame")) {
    value <- as_s4_frame(value)
  }
  methods::slot(x, name) <- value
  methods::validObject(x)
  x
}

# `sides` is what two subscripts select from. Ranges have columns, though they have no dimensions.
extent <- function(x) {
  has_columns <- is.null(dim(x)) && inherits(x, "Vector")
  sides <- if (has_columns) c(length(x), length(S4Vectors::mcols(x))) else dim(x)
  list(length = length(x), shape = as.list(dim(x)), sides = as.list(sides))
}

# Whether it has values to compare one by one, as a model or an experiment has not.
is_like_vector <- function(x) {
  is.atomic(x) || is.data.frame(x) || inherits(x, "numeric_version") ||
    (isS4(x) && inherits(x, c("Vector", "Matrix", "Array")) && !inherits(x, "SummarizedExperiment"))
}

compared <- function(name, x, y) if (is_like_vector(x) && is_like_vector(y)) mask(name, x, y)

# NULL unless it is a vector, whose truth is that of its values.
truth_values <- function(x) if (is.atomic(x) || inherits(x, "Rle")) as_array(x)

has_value <- function(x, value) is_like_vector(x) && all(value %in% as_array(x))

# A result of `<` or `&` is a mask, whatever class R has left on it.
mask <- function(name, ...) {
  result <- operator(name, ...)
  if (is.logical(result) && is.object(result)) as_array(result) else result
}

# Its values as a bare vector, matrix or array. NULL if it has none.
as_array <- function(x) {
  if (inherits(x, "Rle")) x <- S4Vectors::decode(x)
  if (is.factor(x)) x <- as.character(x)
  if (!is.atomic(x) && length(dim(x)) == 2 && !inherits(x, "SummarizedExperiment")) {
    x <- in_view("as.matrix")(x)
  }
  if (is.atomic(x) && !is.complex(x)) {
    kept <- if (inherits(x, c("integer64", "Date", "POSIXct", "difftime"))) c("class", "units")
    shape <- attributes(x)[intersect(c("dim", kept), names(attributes(x)))]
    `attributes<-`(if (isS4(x)) x@.Data else x, shape)
  }
}

# What a loop over it gives: the values of a vector, or the elements of a list.
items <- function(x) {
  values <- if (is.null(dim(x)) || is.atomic(x)) as_array(x)
  if (!is.null(values) && length(values) == length(x)) {
    return(list(values = `dim<-`(values, NULL)))
  }
  if (is.environment(x)) {
    return(list(items = unname(as.list.environment(x, sorted = TRUE))))
  }
  list(items = lapply(seq_len(length(x)), function(at) item(x, at)))
}

printed <- function(x) paste(utils::capture.output(print_as_typed(x)), collapse = "\n")

call_value <- function(x, method, arguments) {
  fun <- if (is.null(method)) x else part(x, method)$value
  if (!is.null(names(arguments))) names(arguments) <- respelt(arguments, fun, "The function")
  call_with(fun, "f", arguments)
}

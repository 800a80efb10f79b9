# Values that stay in R. Python gets a key, and a snapshot from which another R can restore them.

kept <- new.env()
keys <- list2env(list(made = 0, new = character()))

hold <- function(x) {
  keys$made <- keys$made + 1
  key <- paste0(basename(tempdir()), Sys.getpid(), "-", keys$made)
  # Through a file, which the worker sends and removes: five times as fast as a growing raw vector.
  snapshot <- structure(tempfile(), class = "uc_bridge_file")
  save_rds(x, snapshot)
  keep(key, x)
  # Without the packages that hold its methods, dim() or predict() would quietly do otherwise.
  packages <- if (!is.language(x)) loadedNamespaces()
  tagged("object", key, snapshot, class(x), packages, is_figure(x))
}

# Not compressed, which would take nine tenths of the time.
save_rds <- function(x, path) {
  connection <- file(path, "wb")
  serialize(x, connection, xdr = FALSE)
  if (!identical(close(connection), 0L)) stop("Cannot write ", path, ". Free some space.")
}

keep <- function(key, x) {
  # What can be changed in place is not kept: each call gets a copy of its own from the snapshot.
  if (!is.function(x) && !can_change(x)) {
    assign(key, x, envir = kept)
    keys$new <- c(keys$new, key)
  }
  x
}

# Whether there is an open environment, or a function with state, among the elements and slots.
# It goes a level at a time, since a dendrogram is deeper than R's stack.
can_change <- function(x) {
  level <- list(x)
  while (length(level)) {
    if (any(vapply(level, has_state, NA))) {
      return(TRUE)
    }
    level <- unlist(lapply(level, inner_values), recursive = FALSE, use.names = FALSE)
  }
  FALSE
}

has_state <- function(x) {
  switch(typeof(x),
    environment = !environmentIsLocked(x) || !all(vapply(ls(x), bindingIsLocked, NA, x)),
    closure = "<<-" %in% all.names(body(x)),
    FALSE
  )
}

# A formula's environment is only read.
inner_values <- function(x) {
  slots <- attributes(x)
  c(if (typeof(x) == "list") `attributes<-`(x, NULL), slots[names(slots) != ".Environment"])
}

from_kept <- function(key, snapshot, packages) {
  if (is.null(snapshot)) {
    return(get(key, kept, inherits = FALSE))
  }
  for (package in setdiff(packages, loadedNamespaces())) requireNamespace(package, quietly = TRUE)
  keep(key, unserialize(snapshot))
}

newly_kept <- function() {
  on.exit(keys$new <- character())
  keys$new
}

forget <- function(dropped) suppressWarnings(rm(list = dropped, envir = kept))

element_names <- function(x) {
  if (is.list(x) || is.environment(x) || inherits(x, "List")) {
    setdiff(names(x), c("", NA))
  } else if (inherits(x, "SummarizedExperiment")) {
    names(SummarizedExperiment::colData(x))
  }
}

slot_names <- function(x) {
  if (isS4(x) || !is.list(x)) setdiff(names(attributes(x)), c("class", "names"))
}

part_names <- function(x) as.list(union(element_names(x), slot_names(x)))

part <- function(x, name) {
  if (name %in% element_names(x)) {
    x[[name]]
  } else if (isS4(x)) {
    methods::slot(x, name)
  } else {
    attr(x, name, exact = TRUE)
  }
}

printed <- function(x) {
  paste(utils::capture.output(if (isS4(x)) methods::show(x) else print(x)), collapse = "\n")
}

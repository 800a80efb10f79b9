# Finding a function, and the packages that its formulas and code may use.

default_packages <- c("base", "methods", "datasets", "utils", "grDevices", "graphics", "stats")

qualifier <- "^([[:alnum:].]+):::?(.+)$"

is_qualified <- function(name) grepl("::", name, fixed = TRUE) && grepl(qualifier, name)

package_of <- function(name) if (is_qualified(name)) sub(qualifier, "\\1", name)

bare_name <- function(name) if (is_qualified(name)) sub(qualifier, "\\2", name) else name

# `where` is NULL, the path of a script, or TRUE for the bridge's own functions.
find_function <- function(name, where) {
  if (isTRUE(where)) {
    return(bridge[[name]])
  }
  if (!is.null(where)) {
    return(get(name, definitions(where), mode = "function", inherits = FALSE))
  }
  if (!is_qualified(name)) {
    return(get(name, globalenv(), mode = "function"))
  }
  found <- if (grepl(":::", name, fixed = TRUE)) {
    get(bare_name(name), asNamespace(package_of(name)), inherits = FALSE)
  } else {
    getExportedValue(package_of(name), bare_name(name))
  }
  if (!is.function(found)) stop(name, " is not a function")
  found
}

definitions <- function(script) {
  defined <- new.env(parent = globalenv())
  source(script, local = defined, chdir = TRUE, encoding = "UTF-8")
  defined
}

# base::union() knows no GRanges. In R, attaching their package masks it with a generic that does.
with_s4_methods <- function(fun, name, arguments) {
  if (!any(vapply(arguments, isS4, NA)) || !any(package_of(name) %in% default_packages)) {
    return(fun)
  }
  generic <- get0(bare_name(name), globalenv(), mode = "function")
  if (is_generic(generic)) generic else fun
}

is_generic <- function(x) isS4(x) && methods::is(x, "genericFunction")

# A package, and those that library() attaches with it, in the order of the search path.
with_depends <- function(package) {
  if (package %in% default_packages) {
    return(character())
  }
  description <- file.path(getNamespaceInfo(asNamespace(package), "path"), "Meta", "package.rds")
  depends <- rev(names(readRDS(description)$Depends))
  unique(c(package, unlist(lapply(depends, with_depends))), fromLast = TRUE)
}

lazy_data <- function(package) getNamespaceInfo(asNamespace(package), "lazydata")

# The exports of the packages in view share one entry of the search path. library() would take up
# to a second for each call. The entry stays until a call needs another.
scope_name <- "uc_bridge:packages"
scope <- list2env(list(key = "", packages = NULL, built = new.env()))

# `called` masks R's own functions, as after library(). The packages that made the arguments do so
# only with generics, so that passing a tibble does not change what `lag` means.
attach_packages <- function(called, others = NULL) {
  if (length(called) + length(others) == 0 && scope$key == "") {
    return()
  }
  there <- c(default_packages, if (this_r$lasting) .packages())
  called <- called[!called %in% there]
  others <- setdiff(others, c(called, there))
  key <- if (length(called) + length(others)) paste(c(called, "|", others), collapse = " ") else ""
  is_attached <- scope_name %in% search()
  if (key == scope$key && is_attached == nzchar(key)) {
    return()
  }
  if (is_attached) .Internal(detach(match(scope_name, search())))
  scope$key <- ""
  scope$packages <- NULL
  if (nzchar(key)) {
    if (is.null(scope$built[[key]])) scope$built[[key]] <- exports_of(called, others)
    .Internal(attach(scope$built[[key]], 2L, scope_name))
    scope$key <- key
    scope$packages <- c(called, others)
  }
}

exports_of <- function(called, others) {
  exports <- new.env()
  masking <- suppressPackageStartupMessages(unlist(lapply(called, with_depends)))
  others <- Filter(function(package) requireNamespace(package, quietly = TRUE), others)
  own <- unlist(lapply(setdiff(default_packages, "datasets"), getNamespaceExports))
  for (package in rev(unique(c(masking, unlist(lapply(others, with_depends)))))) {
    namespace <- asNamespace(package)
    names <- grep("^\\.__", getNamespaceExports(package), value = TRUE, invert = TRUE)
    if (!package %in% masking) {
      masks <- function(name) !is_generic(get(name, namespace))
      names <- setdiff(names, Filter(masks, intersect(names, own)))
    }
    importIntoEnv(exports, names, namespace, names)
    data_sets <- names(lazy_data(package))
    .Internal(importIntoEnv(exports, data_sets, lazy_data(package), data_sets))
  }
  exports
}

note_packages <- function(packages) current$packages <- union(current$packages, packages)

# A function that is found nowhere else is looked for in the packages that Python has opened, as
# `ns` is in splines.
bind_opened_functions <- function(expression, frame) {
  for (name in if (length(current$opened)) called_names(expression)) {
    for (package in current$opened) {
      if (exists(name, frame, mode = "function")) break
      if (name %in% getNamespaceExports(package)) frame[[name]] <- getExportedValue(package, name)
    }
  }
}

called_names <- function(expression) {
  setdiff(all.names(expression), all.names(expression, functions = FALSE))
}

# What Python asks about packages, scripts and functions ------------------------------------------

attach_package <- function(package) {
  suppressPackageStartupMessages(library(package, character.only = TRUE, warn.conflicts = FALSE))
  NULL
}

# The file of each data set that data() can load, named by the data set and by the file.
data_files <- function(package) {
  if (!nzchar(system.file("data", package = package))) {
    return(NULL)
  }
  items <- utils::data(package = package)$results[, "Item"]
  files <- sub("^.*\\((.*)\\)$", "\\1", items)
  `names<-`(c(files, files), c(sub(" .*", "", items), files))
}

own_names <- function(package) {
  c(getNamespaceExports(package), if (package != "base") names(lazy_data(package)))
}

exported_names <- function(package) {
  packages <- union(package, suppressPackageStartupMessages(with_depends(package)))
  names <- c(unlist(lapply(packages, own_names)), names(data_files(package)))
  grep("^\\.", unique(names), value = TRUE, invert = TRUE)
}

# list(package) for a function, and list(value) for anything else.
exported <- function(package, name) {
  is_home <- function(home) {
    name %in% names(getNamespaceInfo(home, "exports")) || name %in% names(lazy_data(home))
  }
  home <- if (package == "base" || is_home(package)) package
  if (is.null(home) && name %in% names(data_files(package))) {
    note_packages(package)
    return(list(value = data_set(package, name)))
  }
  if (is.null(home)) home <- Find(is_home, with_depends(package))
  value <- getExportedValue(home, name)
  if (is.function(value)) {
    return(list(package = home))
  }
  note_packages(package)
  # A database is an open connection, which no snapshot can restore.
  if (isS4(value)) current$export <- call("::", as.name(home), as.name(name))
  list(value = value)
}

data_set <- function(package, name) {
  loaded <- new.env()
  utils::data(list = data_files(package)[[name]], package = package, envir = loaded)
  found <- as.list(loaded, sorted = TRUE)
  if (name %in% names(found)) found[[name]] else if (length(found) == 1) found[[1]] else found
}

script_functions <- function(script) {
  as.list(names(Filter(is.function, as.list(definitions(script)))))
}

usage <- function(name, where) {
  header <- deparse(args(find_function(name, where)), width.cutoff = 80)
  sub("^function ", name, paste(utils::head(header, -1), collapse = "\n"))
}

help_text <- function(package, name) {
  page <- utils::help((name), (package), help_type = "text")
  if (length(page) == 0) {
    return(NULL)
  }
  source <- utils::getFromNamespace(".getHelpFile", "utils")(page[[1]])
  lines <- utils::capture.output(
    tools::Rd2txt(source, package = package, options = list(underline_titles = FALSE))
  )
  paste(lines, collapse = "\n")
}

# What Python asks about packages, scripts and functions.

exported_names <- function(package) {
  data_sets <- if (package != "base") names(getNamespaceInfo(asNamespace(package), "lazydata"))
  as.list(grep("^\\.", c(getNamespaceExports(package), data_sets), value = TRUE, invert = TRUE))
}

exported <- function(package, name) {
  value <- getExportedValue(package, name)
  if (is.function(value)) list() else list(value = value)
}

script_functions <- function(script) {
  as.list(names(Filter(is.function, as.list(definitions(script)))))
}

usage <- function(name, where) {
  header <- deparse(args(find_function(name, where)), width.cutoff = 80)
  sub("^function ", name, paste(utils::head(header, -1), collapse = "\n"))
}

argument_names <- function(name, where) as.list(formal_names(find_function(name, where), name))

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

own_formals <- function(fun) if (!is.null(args(fun))) names(formals(args(fun)))

# A generic names few of its arguments: most are those of its methods.
formal_names <- function(fun, name) {
  name <- sub("^.*::", "", name)
  inherited <- if (methods::is(fun, "genericFunction")) {
    lapply(methods::findMethods(fun), function(method) {
      if (!is.primitive(method)) formal_names(methods::unRematchDefinition(method), name)
    })
  } else if ("UseMethod" %in% all.names(body(fun))) {
    homes <- list(environment(fun), topenv(environment(fun))$.__S3MethodsTable__.)
    lapply(Filter(is.environment, homes), function(home) {
      methods <- mget(as.character(names(home)[startsWith(names(home), paste0(name, "."))]), home)
      lapply(Filter(is.function, methods), own_formals)
    })
  }
  unique(c(own_formals(fun), unlist(inherited, use.names = FALSE)))
}

# `na_rm` for `na.rm`, and `lambda_` for `lambda`, where the function has no argument so spelt.
respelt <- function(keywords, fun, name) {
  open <- grepl("_", keywords, fixed = TRUE)
  if (any(open)) open <- open & !keywords %in% own_formals(fun)
  if (!any(open)) {
    return(keywords)
  }
  known <- formal_names(fun, name)
  meant <- known[match(sub("_$", "", keywords), chartr(".", "_", known))]
  ifelse(open & !keywords %in% known & !is.na(meant), meant, keywords)
}

# What the worker runs around every call: find the function, call it, put the session back.
# The files of this folder share one environment.

bridge <- environment()

# `where` is NULL, the path of a script, or TRUE for the bridge's own functions.
find_function <- function(name, where) {
  if (isTRUE(where)) {
    return(bridge[[name]])
  }
  if (!is.null(where)) {
    return(get(name, definitions(where), mode = "function", inherits = FALSE))
  }
  parts <- regmatches(name, regexec("^([[:alnum:].]+)(:::?)(.+)$", name))[[1]]
  if (length(parts) == 0) {
    return(get(name, globalenv(), mode = "function"))
  }
  found <- if (parts[3] == "::") {
    getExportedValue(parts[2], parts[4])
  } else {
    get(parts[4], asNamespace(parts[2]), inherits = FALSE)
  }
  if (!is.function(found)) stop(name, " is not a function")
  found
}

definitions <- function(script) {
  defined <- new.env(parent = globalenv())
  source(script, local = defined, chdir = TRUE, encoding = "UTF-8")
  defined
}

# Large arguments go in by name, or every match.call() and error would deparse the data.
call_with <- function(fun, name, arguments) {
  name <- sub("^.*::", "", name)
  frame <- new.env(parent = globalenv())
  assign(name, fun, envir = frame)
  on.exit(suppressWarnings(rm(list = name, envir = frame))) # A model may keep the frame.
  symbols <- symbols_for(arguments, name)
  for (i in seq_along(arguments)) {
    x <- arguments[[i]]
    if (identical(oldClass(x), "uc_bridge_code")) {
      arguments[i] <- unclass(x)
    } else if (is_formula(x)) {
      # There a model looks for its weights, and cox.zph() later for the model's data.
      if (identical(environment(x), globalenv())) environment(arguments[[i]]) <- frame
    } else if (!is.atomic(x) || length(x) > 1) {
      assign(symbols[i], x, envir = frame)
      arguments[[i]] <- as.name(symbols[i])
    }
  }
  eval(as.call(c(as.name(name), arguments)), frame)
}

is_formula <- function(x) is.call(x) && inherits(x, "formula")

# These show in a model's call and on the axes of a plot.
symbols_for <- function(arguments, name) {
  wished <- c(names(arguments), character(length(arguments)))[seq_along(arguments)]
  wished[!grepl("^[[:alpha:]]", wished)] <- "x"
  # The dot keeps `weights` from being taken for a column of the data, or for a variable in code.
  if (!all(vapply(arguments, is.atomic, NA))) wished <- paste0(".", wished)
  make.unique(c(name, wished), sep = "")[-1]
}

session_state <- function() {
  list(
    options = as.list(.Options),
    variables = variables(),
    search = search(),
    namespaces = loadedNamespaces()
  )
}

# Sys.getenv() splits and sorts these, which took most of the time of a small call.
variables <- function() .Internal(Sys.getenv(character(), ""))

variable_names <- function(variables) sub("=.*", "", variables, useBytes = TRUE)

restore_session <- function(before) {
  while (sink.number() > 0) sink()
  close_devices()
  rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
  for (name in setdiff(search(), before$search)) {
    suppressWarnings(detach(name, character.only = TRUE, force = TRUE))
  }
  # A package adds its settings once, when it loads, and needs them from then on.
  keep_added <- !setequal(loadedNamespaces(), before$namespaces)
  added <- function(now, then) if (keep_added) character() else setdiff(now, then)
  if (!identical(as.list(.Options), before$options)) {
    new_options <- added(names(.Options), names(before$options))
    options(sapply(new_options, function(name) NULL, simplify = FALSE))
    options(before$options)
  }
  if (!identical(variables(), before$variables)) {
    earlier <- variable_names(before$variables)
    Sys.unsetenv(added(variable_names(variables()), earlier))
    values <- sub("^[^=]*=", "", before$variables, useBytes = TRUE)
    do.call(Sys.setenv, as.list(`names<-`(values, earlier)))
  }
  flush(stdout())
}

# `wanted` is "value", "object" or "figure".
# Returns list(value, error message or NULL, warning messages).
run <- function(name, where, arguments, wanted, seed, directory) {
  before <- session_state()
  on.exit(restore_session(before))
  warnings <- character()
  failure <- NULL
  value <- tryCatch(
    withCallingHandlers(
      {
        setwd(directory)
        reseed <- function() set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
        reseed()
        fun <- find_function(name, where)
        names(arguments) <- respelt(names(arguments), fun, name)
        # Loading a package can draw random numbers, and happens in the first call only.
        if (!is.character(where)) reseed()
        as_wanted(call_with(fun, name, arguments), wanted, name)
      },
      warning = function(condition) {
        warnings <<- union(warnings, conditionMessage(condition))
        tryInvokeRestart("muffleWarning")
      }
    ),
    error = function(condition) {
      failure <<- paste(conditionMessage(condition), collapse = "\n")
      NULL
    }
  )
  list(value, failure, warnings)
}

as_wanted <- function(value, wanted, name) {
  force(value)
  if (wanted == "object") {
    return(hold(value))
  }
  # A function that draws and returns nothing was called for its figure.
  pages <- if (wanted == "figure" || is.null(value)) drawn_pages()
  if (length(pages)) {
    drawing <- structure(pages, class = "uc_bridge_drawing")
    return(tagged("drawing", hold(drawing), plain(value)))
  }
  if (wanted == "figure" && !is_figure(value)) {
    stop(name, " drew nothing, and returned no figure. Use ucb.r.call for its value.")
  }
  plain(value)
}

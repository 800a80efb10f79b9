# What the worker runs around every call: find the function, call it, and put R back as it was.
# The files of this folder share one environment.

bridge <- environment()

# `lasting` is TRUE in the R of a Session, which is not put back.
this_r <- list2env(list(lasting = FALSE, directory = NULL, pid = Sys.getpid()))

# What is known of the call in progress.
current <- new.env()

begin_session <- function(seed) {
  this_r$lasting <- TRUE
  set.seed(seed)
}

# What was written to a file is complete only once that is closed.
end_session <- function() {
  close_devices()
  closeAllConnections()
  NULL
}

# `wanted` is "value", "object", "figure", or "bare" for a value that will not come back to R.
# `canvas` describes the images that a notebook shows. Returns list(value, error, warnings).
run <- function(name, where, arguments, wanted, seed, directory, canvas) {
  warnings <- failure <- NULL
  if (this_r$lasting) {
    on.exit(attach_packages(NULL))
  } else {
    before <- r_state()
    on.exit(restore_r(before))
  }
  current$is_bare <- wanted == "bare"
  current$canvas <- canvas
  current$arguments <- arguments
  value <- tryCatch(
    withCallingHandlers(
      {
        # A session's own setwd() holds until Python moves.
        if (!this_r$lasting || !identical(directory, this_r$directory)) setwd(directory)
        this_r$directory <- directory
        as_wanted(evaluated(name, where, arguments, seed), wanted, name)
      },
      warning = function(condition) {
        level <- getOption("warn")
        if (level %in% 0:1) warnings <<- union(warnings, conditionMessage(condition))
        if (level < 2) tryInvokeRestart("muffleWarning")
      }
    ),
    error = function(condition) {
      failure <<- paste(c(conditionMessage(condition), current$place), collapse = "\n")
      try(finish_pages(), silent = TRUE)
      NULL
    },
    interrupt = function(condition) {
      failure <<- "It was interrupted."
      NULL
    }
  )
  list(value, failure, warnings)
}

evaluated <- function(name, where, arguments, seed) {
  reseed <- function() {
    if (!is.null(seed)) set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
  }
  if (length(current$tables)) arguments <- with_row_numbers(arguments)
  if (isTRUE(where)) {
    attach_packages(NULL, current$packages)
    reseed()
    return(call_bridge(name, arguments))
  }
  if (is.character(where)) {
    attach_packages(NULL)
    reseed()
    fun <- find_function(name, where)
  } else {
    attach_packages(package_of(name), current$packages)
    fun <- with_s4_methods(find_function(name, where), name, arguments)
  }
  if (!is.null(names(arguments))) names(arguments) <- respelt(arguments, fun, name)
  if (is.null(where)) {
    if (!this_r$lasting) refuse_lost_effect(fun, name, arguments)
    warn_of_change_in_place(fun, name)
    arguments <- with_fitting_tables(arguments, fun, name)
  }
  # Loading a package can draw random numbers, and happens in the first call only.
  if (!is.character(where)) reseed()
  call_with(fun, name, arguments)
}

# The user's own arguments follow the first two, and keep their names whatever those are.
call_bridge <- function(name, arguments) {
  if (name %in% c("run_block", "call_value")) {
    arguments <- c(arguments[1:2], list(arguments[-1:-2]))
  } else {
    current$is_question <- TRUE # Its answer is never a drawing.
  }
  symbols <- sprintf("x%d", seq_along(arguments))
  values <- `names<-`(arguments, symbols)
  eval(as.call(lapply(c(name, symbols), as.name)), values, bridge)
}

# Large arguments go in by name, or every match.call() and error would deparse the data.
call_with <- function(fun, name, arguments) {
  name <- bare_name(name)
  frame <- new.env(parent = globalenv())
  assign(name, fun, envir = frame)
  on.exit(suppressWarnings(rm(list = name, envir = frame))) # A model may keep the frame.
  current$frame <- frame
  is_typed_in <- vapply(arguments, function(x) is.atomic(x) && length(x) <= 1, NA)
  symbols <- if (!all(is_typed_in)) symbols_for(arguments, name)
  for (i in which(!is_typed_in)) {
    x <- arguments[[i]]
    if (is_code(x)) {
      arguments[i] <- unclass(x)[1]
      bind_opened_functions(x[[1]], frame)
    } else if (is_formula(x)) {
      # There a model looks for its weights, and cox.zph() later for the model's data.
      if (identical(environment(x), globalenv())) environment(arguments[[i]]) <- frame
      bind_opened_functions(x, frame)
    } else {
      assign(symbols[i], x, envir = frame)
      # update() looks for new weights beside the old formula, and from there in the workspace.
      if (length(current$lent)) lend(symbols[i], x)
      arguments[[i]] <- as.name(symbols[i])
      # These would take a bare symbol for the name of a side or a column.
      if (name %in% c("table", "cbind", "rbind")) arguments[[i]] <- call("(", arguments[[i]])
    }
  }
  eval(as.call(c(as.name(name), arguments)), frame)
}

is_formula <- function(x) is.call(x) && inherits(x, "formula")

is_code <- function(x) identical(oldClass(x), "uc_bridge_code")

# These show in a model's call and on the axes of a plot.
symbols_for <- function(arguments, name) {
  wished <- c(names(arguments), character(length(arguments)))[seq_along(arguments)]
  wished[!grepl("^[[:alpha:]]", wished)] <- "x"
  # The dot keeps `weights` from being taken for a column of the data, or for a variable in code.
  if (!all(vapply(arguments, is.atomic, NA))) wished <- paste0(".", wished)
  taken <- unique(c(name, names(globalenv()), ".data", ".env")) # The last two are rlang's.
  make.unique(c(taken, wished), sep = "")[-seq_along(taken)]
}

as_wanted <- function(value, wanted, name) {
  force(value)
  if (wanted == "bare") {
    return(plain(value))
  }
  if (wanted == "figure") current$canvas <- NULL
  pages <- if (is.null(current$is_question)) finish_pages()
  if (wanted == "object") {
    return(hold(value))
  }
  # A function that draws and returns nothing was called for its figure.
  if (length(pages) && any(wanted == "figure", is.null(value), current$is_invisible)) {
    return(tagged("drawing", hold(as_drawing(pages)), plain(value)))
  }
  if (wanted == "figure" && !is_figure(value)) {
    stop(name, " drew nothing, and returned no figure. Use ucb.r.call for its value.")
  }
  plain(value)
}

# Blocks of code ----------------------------------------------------------------------------------

# As Rscript runs a file, except that the last value is returned. A notebook's cell prints it too.
run_block <- function(code, is_cell, values) {
  expressions <- parse(text = code, keep.source = FALSE, encoding = "UTF-8")
  set_variables(values)
  last <- list(value = NULL, visible = FALSE)
  for (at in seq_along(expressions)) {
    last <- run_expression(expressions[[at]], prints = any(is_cell, at < length(expressions)))
  }
  current$is_invisible <- !last$visible
  if (!is_cell && gives_value(expressions)) last$value
}

run_expression <- function(expression, prints) {
  current$place <- paste("In:", deparse(expression, nlines = 1))
  result <- withVisible(eval(expression, globalenv()))
  if (result$visible && prints) print_as_typed(result$value)
  current$place <- NULL
  show_pages()
  result
}

set_variables <- function(values) {
  if (any(vapply(values, is_code, NA))) stop("A variable is a value. Put code in the block itself.")
  if (length(values)) list2env(values, globalenv())
  if (this_r$lasting) remember_tables(values)
  # A model that enters a session brings its data for good.
  current$lent <- if (!this_r$lasting) setdiff(current$lent, names(values))
}

# What a session assigns stays in R, however large it is.
gives_value <- function(expressions) {
  called <- vapply(expressions, function(e) if (is.call(e)) deparse(e[[1]])[1] else "", "")
  if (this_r$lasting) {
    return(!any(utils::tail(called, 1) %in% c("<-", "=", "<<-", "library")))
  }
  if (length(called) && all(called %in% c("set.seed", "library", "setwd"))) {
    warning("This block ", lost_effect, call. = FALSE)
  }
  TRUE
}

print_as_typed <- function(x) {
  if (isS4(x)) methods::show(x) else eval(quote(base::print(x)), list(x = x), globalenv())
}

# In a list, to tell NULL from a variable that is not there.
variable <- function(name) {
  # Of attached packages only data counts: a variable `df` that was never set is not stats::df.
  if (exists(name, globalenv(), inherits = FALSE) || exists(name, globalenv()) &&
    !is.function(get(name, globalenv()))) {
    list(value = get(name, globalenv()))
  }
}

variable_list <- function() as.list(ls(globalenv()))

remove_variable <- function(name) {
  is_there <- exists(name, globalenv(), inherits = FALSE)
  if (is_there) rm(list = name, envir = globalenv())
  this_r$tables[[name]] <- NULL
  is_there
}

# Python's functions ------------------------------------------------------------------------------

# `python` is the worker's C entry. It answers list(value, error).
ask_python <- function(...) {
  if (Sys.getpid() != this_r$pid) stop("A fork of R cannot call Python. Use one core here.")
  answer <- .Call(bridge$python, list(...))
  if (!is.null(answer[[2]])) stop(answer[[2]], call. = FALSE)
  answer[[1]]
}

# The function refers to nothing of this R, so that another can restore it.
from_callback <- function(key) {
  eval(bquote(function(...) getOption("uc_bridge.callback")(.(key), list(...))), baseenv())
}

options(uc_bridge.callback = function(key, arguments) {
  ask_python("callback", key, lapply(unname(arguments), plain), names(arguments))
})

# Calls that keep no state ------------------------------------------------------------------------

lost_effect <- paste(
  "would change nothing, since each call starts from a clean R. Use a ucb.r.Session(), which",
  "keeps its state, or put all the steps in one ucb.r.run()."
)

only_change_state <- c(
  "set.seed", "library", "attach", "setwd", "sink", "layout", "Sys.setenv", "Sys.unsetenv",
  "Sys.setlocale", "RNGversion", "png", "pdf", "svg", "jpeg", "tiff", "bmp", "cairo_pdf",
  "postscript", "dev.new", "dev.off"
)

remedies <- c(
  set.seed = "To seed single calls, use ucb.r.using(seed=...).",
  library = "ucb.r.package(name) gives a package's functions.",
  data = "ucb.r.package(name) gives a package's data sets.",
  source = "ucb.r.source(path) gives a script's functions."
)

refuse_lost_effect <- function(fun, name, arguments) {
  name <- bare_name(name)
  is_lost <- if (name %in% c("options", "par")) {
    any(!names(arguments) %in% c("", "no.readonly"), vapply(arguments, is.list, NA))
  } else if (name %in% c("assign", "load", "data", "source", "RNGkind")) {
    length(arguments) > 0 && !any(vapply(arguments, is.environment, NA))
  } else {
    name %in% only_change_state
  }
  if (is_lost && environmentName(environment(fun)) %in% default_packages) {
    stop(name, "() ", lost_effect, " ", remedies[names(remedies) == name], call. = FALSE)
  }
}

warn_of_change_in_place <- function(fun, name) {
  setters <- "^set(key|keyv|names|order|orderv|colorder|attr|DT|DF|index|nafill)?$"
  is_setter <- environmentName(environment(fun)) == "data.table" && grepl(setters, bare_name(name))
  if (is_setter && length(current$received) == 0) {
    warning("It changes R's copy of a table, not Python's. Use the returned value.", call. = FALSE)
  }
}

r_state <- function() {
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

restore_r <- function(before) {
  while (sink.number() > 0) sink()
  close_devices()
  rm(list = names(globalenv()), envir = globalenv())
  if (!identical(search(), before$search)) {
    for (name in setdiff(search(), c(before$search, scope_name))) {
      suppressWarnings(detach(name, character.only = TRUE, force = TRUE))
    }
  }
  # A package adds its settings once, when it loads, and needs them from then on.
  added <- function(now, then) {
    if (setequal(loadedNamespaces(), before$namespaces)) setdiff(now, then) else character()
  }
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

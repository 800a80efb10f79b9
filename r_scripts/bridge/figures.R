# Figures. R's default device is one that writes no file and records each page.

# `pages` are those of this call, of which a notebook has been sent the first `shown`. `steps` is
# the length that the open page of each device had when it was last recorded.
recording <- list2env(list(devices = integer(), pages = list(), shown = 0, steps = numeric()))

default_canvas <- list(width = 7, height = 5, pointsize = 12, bg = "white")

canvas_of <- function(fields) {
  sizes <- `names<-`(as.list(as.numeric(fields[2:5])), c("width", "height", "dpi", "pointsize"))
  c(sizes, format = fields[1], bg = fields[6])
}

# Cairo, as in saving, or a legend's box would be measured in another font than its text.
open_recorder <- function(...) {
  canvas <- if (is.null(current$canvas)) default_canvas else canvas_of(current$canvas)
  grDevices::cairo_pdf(nullfile(), canvas$width, canvas$height, canvas$pointsize,
    onefile = TRUE, bg = canvas$bg
  )
  recording$steps[grDevices::dev.cur()] <- 0
  grDevices::dev.control("enable")
  recording$devices <- union(recording$devices, grDevices::dev.cur())
}

is_recording <- function() {
  grDevices::dev.cur() %in% recording$devices && names(grDevices::dev.cur()) == "cairo_pdf"
}

record_page <- function() {
  page <- grDevices::recordPlot()
  is_new <- length(page[[1]]) != recording$steps[grDevices::dev.cur()]
  if (is_new && any(vapply(page[[1]], draws, NA))) {
    # R then looks up its drawing routines anew, as it must for a page that was serialised.
    attr(page, "pid") <- -1L
    recording$pages <- c(recording$pages, list(page))
  }
  recording$steps[grDevices::dev.cur()] <- length(page[[1]])
}

turn_page <- function() {
  record_page()
  recording$steps[grDevices::dev.cur()] <- 0
}

# Whether a step of a display list does more than set the device up.
draws <- function(step) {
  first <- step[[2]][[1]]
  if (is.call(first)) {
    return(any(c("drawGrob", "drawGTree") %in% all.names(first)))
  }
  is.list(first) && identical(first$name, "C_plot_new")
}

# The pages that this call drew or added to.
finish_pages <- function() {
  if (length(recording$devices) == 0) {
    return(NULL)
  }
  active <- grDevices::dev.cur()
  for (device in intersect(recording$devices, grDevices::dev.list())) {
    grDevices::dev.set(device)
    if (is_recording()) record_page()
  }
  if (active > 1) grDevices::dev.set(active)
  pages <- recording$pages
  on.exit(list2env(list(pages = list(), shown = 0), recording))
  show_pages()
  pages
}

show_pages <- function() {
  while (!is.null(current$canvas) && recording$shown < length(recording$pages)) {
    recording$shown <- recording$shown + 1
    ask_python("image", rendered(as_drawing(recording$pages), recording$shown, current$canvas))
  }
}

as_drawing <- function(pages) structure(pages, class = "uc_bridge_drawing")

# Each cell of a notebook draws on a new device, as under rpy2. Those that the user opened stay.
close_recorders <- function() {
  open <- grDevices::dev.list()
  for (device in intersect(recording$devices, open[names(open) == "cairo_pdf"])) {
    grDevices::dev.off(device)
  }
  recording$devices <- integer()
  NULL
}

close_devices <- function() {
  if (!is.null(grDevices::dev.list())) grDevices::graphics.off()
  list2env(list(devices = integer(), pages = list(), shown = 0), recording)
}

options(device = open_recorder)
setHook("before.plot.new", function() if (is_recording() && graphics::par("page")) turn_page())
setHook("before.grid.newpage", function() if (is_recording()) turn_page())

is_figure <- function(x) {
  inherits(x, c(
    "uc_bridge_drawing", "ggplot", "grob", "trellis", "pheatmap", "Heatmap", "HeatmapList",
    "ggsurvplot", "ggcoxzph", "recordedplot", "upset"
  ))
}

pages_of <- function(figure) if (inherits(figure, "uc_bridge_drawing")) figure else list(figure)

page_count <- function(figure) length(pages_of(figure))

# The bytes of a file with these pages.
rendered <- function(figure, pages, fields) {
  canvas <- canvas_of(fields)
  file <- tempfile()
  active <- grDevices::dev.cur()
  on.exit({
    unlink(file)
    if (active > 1) grDevices::dev.set(active)
  })
  page_setup <- c(list(filename = file), canvas[names(default_canvas)])
  switch(canvas$format,
    png = do.call(grDevices::png, c(page_setup, units = "in", res = canvas$dpi, type = "cairo")),
    svg = do.call(grDevices::svg, page_setup),
    pdf = do.call(grDevices::cairo_pdf, c(page_setup, onefile = TRUE))
  )
  device <- grDevices::dev.cur()
  tryCatch(
    for (page in pages_of(figure)[pages]) {
      if (inherits(page, "grob")) grid::grid.draw(page) else print_as_typed(page)
    },
    finally = grDevices::dev.off(device)
  )
  readBin(file, "raw", file.size(file))
}

# Figures. R's default device is one that writes no file and records each page.

recording <- list2env(list(devices = integer(), pages = list()))

# Cairo, as in saving, or a legend's box would be measured in another font than its text.
open_recorder <- function(...) {
  grDevices::cairo_pdf(nullfile(), width = 7, height = 5, onefile = TRUE)
  grDevices::dev.control("enable")
  recording$devices <- union(recording$devices, grDevices::dev.cur())
}

is_recording <- function() {
  grDevices::dev.cur() %in% recording$devices && names(grDevices::dev.cur()) == "cairo_pdf"
}

record_page <- function() {
  page <- grDevices::recordPlot()
  if (any(vapply(page[[1]], draws, NA))) {
    # R then looks up its drawing routines anew, as it must for a page that was serialised.
    attr(page, "pid") <- -1L
    recording$pages <- c(recording$pages, list(page))
  }
}

# Whether a step of a display list does more than set the device up.
draws <- function(step) {
  first <- step[[2]][[1]]
  if (is.call(first)) {
    return(any(c("drawGrob", "drawGTree") %in% all.names(first)))
  }
  is.list(first) && identical(first$name, "C_plot_new")
}

drawn_pages <- function() {
  for (device in intersect(recording$devices, grDevices::dev.list())) {
    grDevices::dev.set(device)
    if (is_recording()) record_page()
  }
  recording$pages
}

close_devices <- function() {
  if (!is.null(grDevices::dev.list())) grDevices::graphics.off()
  recording$devices <- integer()
  recording$pages <- list()
}

options(device = open_recorder)
setHook("before.plot.new", function() if (is_recording() && graphics::par("page")) record_page())
setHook("before.grid.newpage", function() if (is_recording()) record_page())

is_figure <- function(x) {
  inherits(x, c("uc_bridge_drawing", "ggplot", "grob", "trellis", "pheatmap", "Heatmap"))
}

pages_of <- function(figure) if (inherits(figure, "uc_bridge_drawing")) figure else list(figure)

page_count <- function(figure) length(pages_of(figure))

# The bytes of a file with these pages.
rendered <- function(figure, pages, format, width, height, dpi) {
  file <- tempfile()
  on.exit(unlink(file))
  switch(format,
    png = grDevices::png(file, width, height, units = "in", res = dpi, type = "cairo"),
    svg = grDevices::svg(file, width, height),
    pdf = grDevices::cairo_pdf(file, width, height, onefile = TRUE)
  )
  for (page in pages_of(figure)[pages]) {
    if (inherits(page, "grob")) grid::grid.draw(page) else print(page)
  }
  grDevices::dev.off()
  readBin(file, "raw", file.size(file))
}

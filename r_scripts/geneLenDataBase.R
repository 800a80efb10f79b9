# The length of each gene's longest transcript in one of UCSC's hg19 tracks.

longest_transcripts <- function(track) {
  loaded <- new.env()
  name <- paste0("hg19.", track, ".LENGTH")
  utils::data(list = name, package = "geneLenDataBase", envir = loaded)
  transcripts <- loaded[[name]]
  longest_first <- transcripts[order(transcripts$Length, decreasing = TRUE), c("Gene", "Length")]
  longest <- longest_first[!duplicated(longest_first$Gene) & !is.na(longest_first$Gene), ]
  data.frame(gene = as.character(longest$Gene), length = as.numeric(longest$Length))
}

# The model matrix that DESeq2, edgeR and limma share, with the term of each column.

model_matrix <- function(samples, terms) {
  design <- stats::model.matrix(stats::reformulate(terms), samples)
  list(matrix = matrix(design, nrow(design)), term = attr(design, "assign"))
}

# easier: immune response scores, five views of the microenvironment, and models on those views.
# `values` is genes by samples. `files` are easierData's saved resources, by name.

# Evaluates `code` while these functions stand in for a package's own, in easier's imports too.
with_replaced <- function(package, functions, code) {
  put <- function(name, value, place) {
    unlockBinding(name, place)
    assign(name, value, envir = place)
    lockBinding(name, place)
  }
  for (place in list(asNamespace(package), parent.env(asNamespace("easier")))) {
    for (name in intersect(names(functions), names(place))) {
      do.call(on.exit, list(as.call(list(put, name, place[[name]], place)), add = TRUE))
      put(name, functions[[name]], place)
    }
  }
  code
}

# easierData contacts ExperimentHub on every call, even when the hub's cache is full.
offline <- function(files, code) {
  getters <- lapply(files, function(file) {
    delayedAssign("resource", readRDS(file))
    function() resource
  })
  names(getters) <- sprintf("get_%s", names(files))
  with_replaced("easierData", getters, code)
}

labelled <- function(values, genes) {
  dimnames(values) <- list(genes, paste0("s", seq_len(ncol(values))))
  values
}

# Rows go back in the order of the samples, whatever order easier left them in.
by_sample <- function(table, n) {
  data.frame(table[paste0("s", seq_len(n)), , drop = FALSE], check.names = FALSE, row.names = NULL)
}

with_samples <- function(table) {
  rownames(table) <- paste0("s", seq_len(nrow(table)))
  table
}

# The functions that this version calls for transcription factors.
tf_calls <- function() all.names(body(easier::compute_TF_activity))

# A row for each gene of each list of each score.
score_genes <- function(files) {
  scores <- readRDS(files[["scores_signature_genes"]])
  do.call(rbind, lapply(names(scores), function(score) {
    lists <- if (is.list(scores[[score]])) Filter(is.character, scores[[score]]) else scores[score]
    data.frame(
      score = score, list = rep(names(lists), lengths(lists)), gene = unname(unlist(lists))
    )
  }))
}

# The genes that a view's fixed signature is made of.
view_genes <- function(name) {
  if (name == "pathways") return(rownames(progeny::getModel("Human", top = 100)))
  til10 <- system.file("extdata", "TIL10_signature.txt", package = "quantiseqr", mustWork = TRUE)
  utils::read.delim(til10)[[1]]
}

scores <- function(values, genes, selected, files) {
  offline(files, by_sample(
    easier::compute_scores_immune_response(labelled(values, genes), selected), ncol(values)
  ))
}

# A pair with an unmeasured gene is all NA. easier drops it itself only from version 1.6.
without_absent <- function(pairs) pairs[colSums(!is.na(pairs)) > 0]

# The pan-cancer network is the one that easier's manual feeds to every cancer type's models.
view <- function(name, values, genes, files, remove_signature_genes = TRUE) {
  values <- labelled(values, genes)
  offline(files, by_sample(switch(name,
    cell_fractions = easier::compute_cell_fractions(values),
    pathways = easier::compute_pathway_activity(values, remove_signature_genes),
    tfs = easier::compute_TF_activity(values),
    lr_pairs = without_absent(easier::compute_LR_pairs(values, "pancan"))
  ), ncol(values)))
}

cc_pairs <- function(lr_pairs, files) {
  pairs <- offline(files, easier::compute_CC_pairs(with_samples(lr_pairs), "pancan"))
  by_sample(pairs, nrow(lr_pairs))
}

# `views` holds only the views in use, under easier's names: a NULL would count as present.
# `tmb` is NULL or has a value or NA for each sample.
predictions <- function(views, cancer_type, tmb, weight, files) {
  n <- nrow(views[[1]])
  arguments <- c(lapply(views, with_samples), cancer_type = cancer_type)
  # easier would fork the R worker, and leave a forking back end registered.
  serial <- list(register = function(...) NULL, bplapply = lapply)
  offline(files, {
    runs <- with_replaced(
      "BiocParallel", serial, do.call(easier::predict_immune_response, arguments)
    )
    trained <- easierData::get_opt_xtrain_stats()[[cancer_type]][names(views)]
  })
  final <- by_sample(easier::retrieve_easier_score(runs), n)
  if (!is.null(tmb)) {
    # easier drops the samples without TMB, from the plain score too.
    known <- stats::setNames(tmb, paste0("s", seq_len(n)))[!is.na(tmb)]
    both <- easier::retrieve_easier_score(
      runs, known, c("weighted_average", "penalized_score"), weight
    )
    final[c("w_avg_score", "pen_score")] <- NA_real_
    final[!is.na(tmb), c("w_avg_score", "pen_score")] <-
      both[names(known), c("w_avg_score", "pen_score")]
  }
  list(
    tasks = lapply(runs, function(tasks) by_sample(vapply(tasks, rowMeans, numeric(n)), n)),
    features = lapply(trained, function(stats) as.list(rownames(stats$mean))),
    final = final
  )
}

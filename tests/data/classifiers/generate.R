# sda's, pamr's and rda's results on simulated data. Run in this directory: Rscript generate.R
set.seed(1)
for (case in list(list("wide", 30, 16), list("tall", 6, 24))) {
  p <- case[[2]]; n <- case[[3]]; y <- c(1, 2, 3, 1)[(seq_len(n) - 1) %% 4 + 1]
  x <- outer(rnorm(n), rnorm(p)) + matrix(rnorm(n * p), n) + matrix(rnorm(3 * p), 3)[y, ]
  x <- round(x %*% diag(exp(rnorm(p) / 2)), 2); colnames(x) <- paste0("g", seq_len(p))
  sda_scores <- function(x, ...) { fit <- sda::sda(x, y, verbose = FALSE, ...); t(fit$beta %*% t(x) + fit$alpha) }
  top <- sda::sda.ranking(x, y, fdr = FALSE, verbose = FALSE)[1:4, "idx"]
  rda_scores <- function(kind) rda::rda(t(x), y, xnew = t(x), alpha = c(0, 0.6), delta = c(0, 0.3), regularization = kind)$posterior[2, 2, , ]
  centroids <- pamr::pamr.train(list(x = t(x), y = factor(y)))
  scores <- list(
    lda = sda_scores(x), dda = sda_scores(x, diagonal = TRUE), top = sda_scores(x[, top]),
    identity = rda_scores("S"), diagonal = rda_scores("R"), pamr = log(pamr::pamr.predict(centroids, t(x), 0.8, type = "posterior"))
  )
  table <- do.call(cbind, lapply(scores, unname)); colnames(table) <- paste0(rep(names(scores), each = 3), "_", 1:3)
  write.table(data.frame(class = y, x), paste0(case[[1]], ".input.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
  write.table(format(as.data.frame(table), digits = 15, trim = TRUE), paste0(case[[1]], ".scores.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
}

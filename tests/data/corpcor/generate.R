# corpcor's results on simulated data. Run in this directory: Rscript generate.R
library(corpcor)
set.seed(1)
write_exact <- function(table, name) write.table(format(table, digits = 17, trim = TRUE), name, sep = "\t", quote = FALSE, row.names = FALSE)
for (case in list(list("wide", 14, 8), list("tall", 6, 20))) {
  p <- case[[2]]; n <- case[[3]]; gene <- paste0("g", seq_len(p)); w <- (seq_len(n) - 1) %% 4 + 1
  x <- round((outer(rnorm(n), rnorm(p)) * 2 + matrix(rnorm(n * p), n)) %*% diag(exp(rnorm(p))), 2)
  cor <- cor.shrink(x, w = w, verbose = FALSE); var <- var.shrink(x, w = w, verbose = FALSE)
  pcor <- pcor.shrink(x, w = w, verbose = FALSE); upper <- which(upper.tri(cor, diag = TRUE), arr.ind = TRUE)
  write.table(data.frame(gene, t(x)), paste0(case[[1]], ".input.tsv"), sep = "\t", quote = FALSE, row.names = FALSE)
  write_exact(data.frame(
    gene, var = c(var), pvar = c(pvar.shrink(x, w = w, verbose = FALSE)), spv = attr(pcor, "spv"),
    lambda = attr(cor, "lambda"), lambda_var = attr(var, "lambda.var")
  ), paste0(case[[1]], ".genes.tsv"))
  write_exact(data.frame(
    gene1 = gene[upper[, 1]], gene2 = gene[upper[, 2]], cor = cor[upper], pcor = pcor[upper],
    cov = cov.shrink(x, w = w, verbose = FALSE)[upper], invcov = invcov.shrink(x, w = w, verbose = FALSE)[upper],
    powcor_minus_half = powcor.shrink(x, -1 / 2, w = w, verbose = FALSE)[upper]
  ), paste0(case[[1]], ".pairs.tsv"))
}

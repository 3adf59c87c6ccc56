# edgeR's results on simulated counts. Run in this directory: Rscript generate.R
library(edgeR)
set.seed(1)
write_exact <- function(table, name) write.table(format(table, digits = 15, trim = TRUE), name, sep = "\t", quote = FALSE, row.names = FALSE)
# Deep libraries; shallow ones, full of ties; and ones so empty that most upper quartiles are 0.
for (case in list(list("deep", 60, 5, 4), list("shallow", 80, 6, 0), list("empty", 150, 24, -3.6))) {
  p <- case[[2]]; n <- case[[3]]
  mu <- outer(exp(rnorm(p, case[[4]], 1.5)), exp(rnorm(n, 0, 0.4)))
  mu[1:3, 2] <- mu[1:3, 2] * 30; mu[4:6, ] <- 0
  y <- matrix(rnbinom(p * n, mu = mu, size = 5), p, dimnames = list(paste0("g", 1:p), paste0("s", 1:n)))
  tmm <- calcNormFactors(DGEList(y))
  kept <- calcNormFactors(DGEList(y)[rowSums(cpm(y) >= 5000) >= 2, , keep.lib.sizes = TRUE])
  save <- function(values, name) write_exact(data.frame(gene = rownames(values), values), paste0(case[[1]], ".", name, ".tsv"))
  save(y, "counts")
  save(cpm(kept, log = TRUE, prior.count = 0.5), "filtered")
  if (case[[1]] == "deep") save(cpm(y, log = TRUE), "log_cpm")
  write_exact(tmm$samples[c("lib.size", "norm.factors")], paste0(case[[1]], ".samples.tsv"))
  cat(case[[1]], "median upper quartile", median(apply(y[rowSums(y) > 0, ], 2, quantile, 0.75)), "\n")
}

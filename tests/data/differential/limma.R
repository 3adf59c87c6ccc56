# Simulated data and limma's results, with and without gaps. Run in this directory before st.R: Rscript limma.R
library(limma)
set.seed(1)
p <- 40; n <- 14
samples <- data.frame(sample = paste0("s", 1:n), group = rep(c("a", "b"), c(5, 9)), age = sample(20:70, n), batch = rep(c("u", "v", "w"), length.out = n))
level <- rnorm(p, 6, 2)
x <- round(level + exp(rnorm(p, 0.5 - level / 6, 0.5)) * (matrix(rnorm(p * n), p) + outer(rnorm(p), rnorm(n))), 2)
gaps <- replace(x, abs(x * 100) %% 10 < 0.5, NA)
genes <- data.frame(gene = paste0("g", 1:p))
write_table <- function(table, name) write.table(table, name, sep = "\t", quote = FALSE, row.names = FALSE)
write_table(samples, "samples.tsv")
write_table(cbind(genes, `colnames<-`(x, samples$sample)), "complete.tsv")
write_table(cbind(genes, `colnames<-`(gaps, samples$sample)), "gaps.tsv")
design <- model.matrix(~ group + age + batch, samples)
complete <- eBayes(lmFit(x, design)); trend <- eBayes(lmFit(gaps, design), trend = TRUE)
batch <- topTable(complete, coef = 4:5, number = Inf, sort.by = "none")
write_table(cbind(genes, t_age = complete$t[, 3], p_age = complete$p.value[, 3], f_batch = batch$F, p_batch = batch$P.Value,
                  t_gaps_trend = trend$t[, 2], p_gaps_trend = trend$p.value[, 2]), "limma.tsv")

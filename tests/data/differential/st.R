# st's results on the data that limma.R simulates. Run in this directory: Rscript st.R
library(st)
table <- read.delim("complete.tsv"); x <- t(table[, -1]); group <- factor(read.delim("samples.tsv")$group)
write.table(data.frame(
  gene = table$gene,
  pooled = shrinkt.stat(x, group, lambda.freqs = 0, verbose = FALSE),
  separate = shrinkt.stat(x, group, var.equal = FALSE, lambda.freqs = 0, verbose = FALSE),
  paired = shrinkt.stat(x[1:10, ], group[1:10], paired = TRUE, verbose = FALSE),
  efron = efront.stat(x, group, verbose = FALSE),
  cat = shrinkcat.stat(x, group, lambda.freqs = 0, verbose = FALSE)
), "st.tsv", sep = "\t", quote = FALSE, row.names = FALSE)

# Run in this directory. Needs entropy and parmigene.
set.seed(1)
p <- 12; n <- 40; bins <- 4
x <- round(matrix(rnorm(p * 2), p) %*% matrix(rnorm(2 * n), 2) + matrix(rnorm(p * n), p), 3)
edges <- function(v) seq(min(v), max(v), length.out = bins + 1)
codes <- t(apply(x, 1, function(v) cut(v, edges(v), labels = FALSE, include.lowest = TRUE)))
joint <- function(i, j) table(factor(codes[i, ], 1:bins), factor(codes[j, ], 1:bins))
ij <- t(combn(p, 2))
shrink <- apply(ij, 1, function(k) entropy::mi.shrink(joint(k[1], k[2]), verbose = FALSE))
plain <- apply(ij, 1, function(k) entropy::mi.empirical(joint(k[1], k[2])))
m <- matrix(0, p, p); m[ij] <- m[ij[, 2:1]] <- round(shrink, 11)
pairs <- data.frame(i = ij[, 1] - 1, j = ij[, 2] - 1, shrink, plain, kept = parmigene::aracne.m(m, 0.1)[ij] > 0)
write.table(x, "input.tsv", sep = "\t", row.names = FALSE, quote = FALSE)
write.table(pairs, "pairs.tsv", sep = "\t", row.names = FALSE, quote = FALSE)

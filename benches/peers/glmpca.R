# Logistic PCA by glmpca's Fisher scoring. Arguments: a CSV file without a header, the rank and the ridge.
suppressMessages(library(glmpca))
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(arguments[1], header = FALSE))
rank <- as.integer(arguments[2])
ridge <- as.numeric(arguments[3])

set.seed(1)
seconds <- system.time(
  fit <- glmpca(t(y), rank, fam = "binom", sz = 1, optimizer = "fisher", ctl = list(penalty = ridge))
)[["elapsed"]]

# The fit comes back rotated. The least ridge term of any factorisation is the nuclear norm.
signal <- as.matrix(fit$factors) %*% t(as.matrix(fit$loadings))
logits <- sweep(signal, 2, as.matrix(fit$coefX)[, 1], "+")
half_deviance <- -sum(plogis((2 * y - 1) * logits, log.p = TRUE))
nuclear_norm <- sum(svd(scale(signal, scale = FALSE), 0, 0)$d)

cat("seconds", seconds, "\n")
cat("objective", format(half_deviance + ridge * nuclear_norm, digits = 15), "\n")
cat("version", as.character(packageVersion("glmpca")), "\n")

# Laplace's approximation by glmmTMB. Arguments: a CSV file without a header, the rank and the family.
suppressMessages(library(glmmTMB))
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(arguments[1], header = FALSE))
rank <- as.integer(arguments[2])
family <- arguments[3]

cells <- data.frame(value = c(y), row = factor(row(y)), column = factor(col(y)))
model <- as.formula(sprintf("value ~ 0 + column + rr(0 + column | row, d = %d)", rank))
dispersion <- if (family == "nbinom2") ~ 0 + column else ~1
seconds <- system.time(
  fit <- glmmTMB(model, cells, family = family, dispformula = dispersion, se = FALSE)
)[["elapsed"]]

cat("version", as.character(packageVersion("glmmTMB")), "\n")
cat("seconds", seconds, "\n")
cat("objective", format(fit$fit$objective, digits = 15), "\n")

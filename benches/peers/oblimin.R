# GPArotation's oblimin at its defaults. Argument: a CSV file of loadings without a header.
suppressMessages(library(GPArotation))
loadings <- as.matrix(read.csv(commandArgs(trailingOnly = TRUE)[1], header = FALSE))
seconds <- system.time(fit <- suppressWarnings(oblimin(loadings)))[["elapsed"]]
squares <- unclass(fit$loadings)^2

cat("seconds", seconds, "\n")
cat("value", format((sum(rowSums(squares)^2) - sum(squares^2)) / 4, digits = 15), "\n")
cat("version", as.character(packageVersion("GPArotation")), "\n")

# Times mirt's two-parameter logistic model at its defaults. Arguments: a CSV file of 0 and 1, and the rank.
suppressPackageStartupMessages(library(mirt))
arguments <- commandArgs(trailingOnly = TRUE)
responses <- read.csv(arguments[1], header = FALSE)
rank <- as.integer(arguments[2])

timing <- system.time(model <- mirt(responses, rank, itemtype = "2PL", verbose = FALSE))
items <- coef(model, simplify = TRUE, rotate = "none")$items

cat("version", as.character(packageVersion("mirt")), "\n")
cat("seconds", timing[["elapsed"]], "\n")
# Each column of slopes in turn, then the intercepts.
cat("coefficients", sprintf("%.17g", items[, c(paste0("a", seq_len(rank)), "d")]), "\n")

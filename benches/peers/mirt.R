# Times mirt at its defaults. Arguments: a CSV file of levels from 0, the rank, the item type and the method.
suppressPackageStartupMessages(library(mirt))
arguments <- commandArgs(trailingOnly = TRUE)
responses <- read.csv(arguments[1], header = FALSE, na.strings = "nan")
rank <- as.integer(arguments[2])

timing <- system.time(
  model <- mirt(responses, rank, itemtype = arguments[3], method = arguments[4], verbose = FALSE)
)
items <- coef(model, simplify = TRUE, rotate = "none")$items

cat("version", as.character(packageVersion("mirt")), "\n")
cat("seconds", timing[["elapsed"]], "\n")
# Each column of slopes in turn, then the intercepts or thresholds.
cat("coefficients", sprintf("%.17g", items[, grep("^[ad][0-9]*$", colnames(items))]), "\n")

# The default answer of psych or mirt. Arguments: `psych`, `mirt` or `fa.parallel`, a CSV file, and the rank.
# Scores and standardised loadings are written beside the file.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2], row.names = 1)
rank <- as.integer(arguments[3])
set.seed(1)

# Both packages refuse a constant column, and their users would drop it.
varies <- vapply(data, function(column) isTRUE(sd(column, na.rm = TRUE) > 0), logical(1))
if (arguments[1] == "fa.parallel") {
  options(mc.cores = 1)
  found <- psych::fa.parallel(data[varies], plot = FALSE)
  cat("\n", found$nfact, found$ncomp, "\n")
  quit()
}
if (arguments[1] == "psych") {
  model <- psych::fa(data[varies], rank, missing = TRUE)
  scores <- model$scores
  pattern <- unclass(model$loadings)
} else {
  model <- mirt::mirt(data[varies], rank, verbose = FALSE)
  scores <- mirt::fscores(model)
  pattern <- mirt::extract.mirt(model, "F")
}
loadings <- matrix(0, ncol(data), rank)
loadings[varies, ] <- pattern
write.csv(scores, file.path(dirname(arguments[2]), "scores.csv"))
write.csv(loadings, file.path(dirname(arguments[2]), "loadings.csv"))

# R's factanal as a latentkit estimator, with loadings and a named estimate.

# The lines of the answer to one request.
fit <- function(data, request) {
  least <- as.numeric(request$setting.lower)
  model <- factanal(data, as.integer(request$rank), control = list(lower = least))
  scales <- apply(data, 2, sd)
  c(
    paste("loadings", paste(sprintf("%.17g", scales * model$loadings), collapse = " ")),
    sprintf("estimate noise %.17g", mean(scales^2 * model$uniquenesses)),
    if (any(model$uniquenesses <= least)) "warning a uniqueness is at its lower bound"
  )
}

# The same, with the time of the fit alone, which leaves out the reading of the data.
timed_fit <- function(data, request) {
  force(data)
  started <- Sys.time()
  lines <- fit(data, request)
  c(lines, sprintf("seconds %.6f", as.numeric(Sys.time() - started, units = "secs")))
}

answer <- function(lines) {
  writeLines(c(lines, "end"))
  flush(stdout())
}

input <- file("stdin", "rb")
answer("latentkit 1")
request <- list()
while (length(line <- readLines(input, n = 1)) > 0) {
  if (line != "end") {
    request[[sub(" .*", "", line)]] <- sub("^\\S+ ?", "", line)
    next
  }
  rows <- as.integer(request$rows)
  cells <- readBin(input, "double", rows * as.numeric(request$columns), endian = "little")
  answer(tryCatch(
    timed_fit(matrix(cells, nrow = rows), request),
    error = function(error) paste("error", gsub("\n", " ", conditionMessage(error)))
  ))
  request <- list()
}

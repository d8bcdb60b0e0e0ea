# R's prcomp as a latentkit estimator. To wrap another, change `fit`.

# The lines of the answer to one request.
fit <- function(data, request) {
  basis <- prcomp(data, rank. = as.integer(request$rank), retx = FALSE)$rotation
  c(paste("basis", paste(sprintf("%.17g", basis), collapse = " ")), "stop exact")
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

# R's prcomp as a latentkit estimator. To wrap another, change `fit`.

# The lines of the answer to one request.
fit <- function(data, request) {
  basis <- prcomp(data, rank. = as.integer(request$rank), retx = FALSE)$rotation
  c(paste("basis", paste(sprintf("%.17g", basis), collapse = " ")), "stop exact")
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
    fit(matrix(cells, nrow = rows), request),
    error = function(error) paste("error", gsub("\n", " ", conditionMessage(error)))
  ))
  request <- list()
}

# The data model of ar1.py, in R. To make another, change `draw`.

as_line <- function(name, values) {
  paste(name, nrow(values), ncol(values), paste(sprintf("%.17g", values), collapse = " "))
}

# The lines of the answer to one request.
draw <- function(request) {
  set.seed(as.integer(request$seed))
  n <- as.integer(request$rows)
  d <- as.integer(request$parameter.dim)
  loadings <- matrix(seq(0.5, 1.5, length.out = d))
  noise <- matrix(rnorm(n * d), n) %*% chol(toeplitz(as.numeric(request$parameter.rho)^(0:(d - 1))))
  values <- rnorm(n) %*% t(loadings) + noise
  c(as_line("values", values), as_line("loadings", loadings), "parameter noise 1")
}

input <- file("stdin", "r")
request <- list()
writeLines(c("latentkit 1", "end"))
flush(stdout())
while (length(line <- readLines(input, n = 1)) > 0) {
  request[[sub(" .*", "", line)]] <- sub("^\\S+ ?", "", line)
  if (line == "end") {
    writeLines(c(draw(request), "end"))
    flush(stdout())
    request <- list()
  }
}

# One peer on a sparse table. Prints lines of `key value`.
#   sparse.R PEER TRAINING.mtx RANK THREADS [TEST.mtx RIDGE WANTED_ERROR ITERATIONS,...]
suppressMessages(library(Matrix))
arguments <- commandArgs(trailingOnly = TRUE)
peer <- arguments[1]
suppressMessages(library(peer, character.only = TRUE))
cells <- readMM(arguments[2])
rank <- as.integer(arguments[3])
threads <- as.integer(arguments[4])
say <- function(key, value) cat(key, format(value, digits = 15), "\n")
say("version", as.character(packageVersion(peer)))

timed <- function(work) {
  set.seed(1)
  seconds <- system.time(result <- work())[["elapsed"]]
  list(seconds = seconds, result = result)
}

if (peer == "irlba") {
  y <- as(cells, "CsparseMatrix")
  y@x <- log1p(y@x)
  runs <- lapply(1:3, function(run) timed(function() irlba(y, rank, center = colMeans(y))))
  say("seconds", min(sapply(runs, `[[`, "seconds")))
  say("value", sum(y@x^2) - nrow(y) * sum(colMeans(y)^2) - sum(runs[[1]]$result$d^2))
  quit()
}

# The rest complete ratings, with more and more iterations until they reach the test error that is wanted.
test <- readMM(arguments[5])
ridge <- as.numeric(arguments[6])
wanted <- as.numeric(arguments[7])
centre <- mean(cells@x)
complete <- function(iterations) {
  if (peer == "softImpute") {
    y <- Incomplete(cells@i + 1, cells@j + 1, cells@x - centre)
    run <- timed(function() suppressWarnings(softImpute(y, rank, ridge / 2, maxit = iterations, thresh = 0)))
    fitted <- impute(run$result, test@i + 1, test@j + 1)
  } else {
    model <- Reco()
    y <- data_memory(cells@i, cells@j, cells@x - centre)
    # LIBMF counts its penalty once for each rating.
    costs <- ridge / 2 * dim(cells) / length(cells@x)
    options <- list(dim = rank, costp_l1 = 0, costq_l1 = 0, costp_l2 = costs[1], costq_l2 = costs[2],
                    niter = iterations, nthread = threads, verbose = FALSE)
    run <- timed(function() model$train(y, opts = options))
    fitted <- model$predict(data_memory(test@i, test@j), out_memory())
  }
  c(run$seconds, sqrt(mean((test@x - centre - fitted)^2)))
}
outcomes <- NULL
for (iterations in as.integer(strsplit(arguments[8], ",")[[1]])) {
  outcomes <- rbind(outcomes, complete(iterations))
  if (min(outcomes[, 2]) <= wanted) break
}
# One that never gets there is timed where it first comes within 0.1% of its own best.
best <- min(outcomes[, 2])
first <- which(outcomes[, 2] <= if (best <= wanted) wanted else 1.001 * best)[1]
say("seconds", outcomes[first, 1])
say("value", outcomes[first, 2])

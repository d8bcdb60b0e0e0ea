# PCA by irlba at its defaults. Arguments: a file of doubles by columns, its rows and columns, and the rank.
suppressMessages(library(irlba))
arguments <- commandArgs(trailingOnly = TRUE)
sizes <- as.integer(arguments[2:4])
y <- matrix(readBin(arguments[1], "double", sizes[1] * sizes[2]), sizes[1])

set.seed(1)
seconds <- replicate(3, system.time(fit <<- irlba(y, sizes[3], center = colMeans(y)))[["elapsed"]])
centred <- scale(y, scale = FALSE)

cat("seconds", min(seconds), "\n")
cat("value", format(sum((centred - centred %*% fit$v %*% t(fit$v))^2), digits = 15), "\n")
cat("version", as.character(packageVersion("irlba")), "\n")

# peer.R TASK FILE: the same work with data.table, and lm, .lm.fit, leaps or fixest.
suppressMessages(library(data.table))
setDTthreads(0)
arguments <- commandArgs(TRUE)
data <- fread(arguments[2])
regressors <- grep("^x", names(data), value = TRUE)
model <- reformulate(regressors, "y")

# Without lm's formula handling, which takes most of its time in a small group.
compute_parameter_table <- function(design, response) {
  if (length(response) <= ncol(design)) return(NULL)
  fit <- .lm.fit(design, response)
  error_df <- length(response) - fit$rank
  standard_errors <- sqrt(sum(fit$residuals^2) / error_df * diag(chol2inv(fit$qr)))
  t <- fit$coefficients / standard_errors
  list(b = fit$coefficients, se = standard_errors, t = t, p = 2 * pt(abs(t), error_df, lower.tail = FALSE))
}

switch(arguments[1],
  fit = fwrite(compute_parameter_table(cbind(1, as.matrix(data[, ..regressors])), data$y), "peer.csv"),
  betas = fwrite(data[, compute_parameter_table(cbind(1, x1, x2, x3), y), by = g], "peer.csv"),
  influence = {
    fit <- lm(model, data)
    fwrite(data.table(fitted(fit), resid(fit), rstandard(fit), rstudent(fit), influence.measures(fit)$infmat), "peer.csv")
  },
  step = print(summary(leaps::regsubsets(model, data, nvmax = ncol(data), method = "seqrep"))$cp),
  subsets = print(summary(leaps::regsubsets(model, data, nbest = 3, nvmax = ncol(data), really.big = TRUE))$cp),
  panel = print(fixest::feols(y ~ x1 + x2 + x3 | g + t, data, vcov = ~ g + t, nthreads = 0))
)

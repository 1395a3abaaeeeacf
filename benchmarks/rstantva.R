# Time an installed RStanTVA 0.3.0 on one core and print one JSON object.
#
#   Rscript benchmarks/rstantva.R TASK TRIALS.csv [--OPTION VALUE]...
#
# TRIALS.csv has the columns T (exposure), S1.. (shown), R1.. (reported) and, optionally, D1..
# (distractor), subject and condition. The model has free K, Gaussian t0, one weight a location
# and RStanTVA's default priors. Times are CPU seconds.
#
#   gradient        seconds per log density and gradient for one subject, near the mode
#   optimize        seconds per fit of the posterior mode, each from a new random start
#   sample          the worst parameter's bulk ESS per second, warm-up included
#   group-gradient  the same for all subjects, with an effect of condition on C, at typical values
#
#   --subject ID                the subject, where the file has several
#   --models DIR                keep compiled models here and reuse them
#   --repeats N, --seconds S    stop timing at whichever comes first; S also bounds the climb
#   --chains N, --iterations N  for sample; half of the iterations are warm-up
#   --seed N

suppressPackageStartupMessages(library(RStanTVA))

DEFAULTS <- list(
  subject = NA, models = NA, repeats = 200, seconds = 10, chains = 4, iterations = 2000, seed = 1
)

GROUP_FORMULAS <- list(
  log(C) ~ 1 + condition + (1 | subject),
  log(w) ~ 1 + (1 | subject),
  log(pK) ~ 1 + (1 | subject),
  mu0 ~ 1 + (1 | subject),
  log(sigma0) ~ 1 + (1 | subject)
)

# With its default prior on these spreads, 0.3.0 writes Stan code that does not parse.
GROUP_PRIORS <- prior(gamma(2, 8), class = sd) + prior(gamma(2, 5), class = sd, coef = Intercept)

parse_options <- function(words) {
  if (length(words) %% 2 != 0) stop("Every option needs one value.")
  settings <- DEFAULTS
  for (i in 2 * seq_len(length(words) / 2)) {
    name <- sub("^--", "", words[i - 1])
    if (!name %in% names(DEFAULTS)) stop("There is no option ", words[i - 1], ".")
    settings[[name]] <- if (is.numeric(DEFAULTS[[name]])) as.numeric(words[i]) else words[i]
  }
  settings
}

read_trials <- function(path, subject) {
  rows <- read.csv(path, stringsAsFactors = TRUE)
  if (!is.na(subject)) rows <- rows[as.character(rows$subject) == subject, ]
  if (nrow(rows) == 0) stop(path, " has no such trials.")
  locations <- seq_len(sum(grepl("^S[0-9]+$", names(rows))))
  indicators <- function(letter) unname(as.matrix(rows[paste0(letter, locations)]))
  trials <- tibble::tibble(T = as.numeric(rows[["T"]]), S = indicators("S"), R = indicators("R"))
  if ("D1" %in% names(rows) && any(indicators("D") == 1)) trials$D <- indicators("D")
  for (name in intersect(c("subject", "condition"), names(rows))) {
    trials[[name]] <- factor(rows[[name]])
  }
  trials
}

has_distractors <- function(trials) "D" %in% names(trials)

# The compiler runs in child processes, so their time counts too.
cpu_seconds <- function() {
  sum(proc.time()[c("user.self", "sys.self", "user.child", "sys.child")], na.rm = TRUE)
}

timed <- function(expression) {
  start <- cpu_seconds()
  force(expression)
  list(value = expression, seconds = cpu_seconds() - start)
}

# A kept model remembers how long it took to compile.
compile_model <- function(trials, group, folder) {
  alpha_formula <- if (has_distractors(trials)) list(log(alpha) ~ 1 + (1 | subject))
  code <- stantva_code(
    formula = if (group) c(GROUP_FORMULAS, alpha_formula),
    priors = if (group) GROUP_PRIORS,
    locations = ncol(trials$S), task = if (has_distractors(trials)) "pr" else "wr",
    w_mode = "locations", t0_mode = "gaussian", K_mode = "free", max_K = max(rowSums(trials$S)),
    parallel = FALSE, sanity_checks = FALSE
  )
  key <- rlang::hash(list(code@code, R.version.string, packageVersion("rstan")))
  path <- file.path(folder, paste0(key, ".rds"))
  if (!is.na(folder) && file.exists(path)) return(c(readRDS(path), reused = TRUE))
  compiled <- timed(stantva_model(code))
  if (!is.na(folder)) {
    dir.create(folder, showWarnings = FALSE, recursive = TRUE)
    saveRDS(compiled, path)
  }
  c(compiled, reused = FALSE)
}

repeat_timed <- function(run, settings) {
  start <- cpu_seconds()
  results <- list()
  repeat {
    results <- c(results, list(run()))
    spent <- cpu_seconds() - start
    if (length(results) >= settings$repeats || spent >= settings$seconds) break
  }
  list(results = results, seconds_each = spent / length(results))
}

# Values typical of a human observer.
typical_subject <- function(trials) {
  locations <- ncol(trials$S)
  capacity <- dnorm(0:max(rowSums(trials$S)), 3.5, 1) + 0.005
  # Equal weights would let rates tie, which a posterior draw never does.
  weights <- seq(0.8, 1.2, length.out = locations)
  list(
    C = 80, w = weights / sum(weights), pK = capacity / sum(capacity),
    mu0 = 20, sigma0 = 7, alpha = 0.6
  )
}

# rstan evaluates gradients only through a fit, so make one that does not move.
fit_at <- function(model, trials, init) {
  sampling(
    model, trials, init = init, algorithm = "Fixed_param",
    chains = 1, iter = 1, warmup = 0, refresh = 0
  )
}

# Climb towards the mode while time allows: with many locations, one gradient can take minutes.
climb <- function(fit, point, seconds) {
  deadline <- cpu_seconds() + seconds
  best <- list(point = point, height = -Inf)
  callCC(function(give_up) {
    depth <- function(point) {
      height <- rstan::log_prob(fit, point)
      if (isTRUE(height > best$height)) best <<- list(point = point, height = height)
      if (cpu_seconds() > deadline) give_up(NULL)
      -height
    }
    optim(point, depth, function(point) -rstan::grad_log_prob(fit, point), method = "L-BFGS-B")
  })
  best$point
}

time_gradient_at <- function(fit, point, settings) {
  timing <- repeat_timed(function() rstan::grad_log_prob(fit, point), settings)
  gradient <- timing$results[[1]]
  if (!all(is.finite(c(gradient, attr(gradient, "log_prob"))))) {
    stop("The log density or its gradient is not finite at the timed point.")
  }
  list(
    seconds_per_gradient = timing$seconds_each, repeats = length(timing$results),
    parameters = length(point), log_density = attr(gradient, "log_prob")
  )
}

time_gradient <- function(model, trials, settings) {
  values <- typical_subject(trials)
  fit <- fit_at(model, trials, list(values))
  point <- climb(fit, rstan::unconstrain_pars(fit, values), settings$seconds)
  time_gradient_at(fit, point, settings)
}

time_group_gradient <- function(model, trials, settings) {
  fit <- fit_at(model, trials, 0)
  typical <- typical_subject(trials)
  log_ratios <- function(simplex) log(head(simplex, -1) / tail(simplex, 1))
  values <- rstan::get_inits(fit)[[1]]
  # Fixed effects come in the order of the formulas.
  values$b <- c(
    log(typical$C), rep(0.2, nlevels(trials$condition) - 1), log_ratios(typical$w),
    log_ratios(typical$pK), typical$mu0, log(typical$sigma0),
    if (has_distractors(trials)) log(typical$alpha)
  )
  spread <- 0.2
  for (name in grep("^s_", names(values), value = TRUE)) values[[name]][] <- spread
  for (name in grep("^w_", names(values), value = TRUE)) {
    values[[name]][] <- rnorm(length(values[[name]]), sd = spread)
  }
  time_gradient_at(fit, rstan::unconstrain_pars(fit, values), settings)
}

time_optimize <- function(model, trials, settings) {
  fit_once <- function() tryCatch(optimizing(model, trials), error = function(error) NULL)
  timing <- repeat_timed(fit_once, settings)
  converged <- Filter(function(fit) isTRUE(fit$return_code == 0), timing$results)
  list(
    seconds_per_fit = timing$seconds_each, repeats = length(timing$results),
    failures = length(timing$results) - length(converged),
    log_densities = I(vapply(converged, function(fit) fit$value, numeric(1)))
  )
}

time_sample <- function(model, trials, settings) {
  run <- timed(sampling(
    model, trials, chains = settings$chains, iter = settings$iterations,
    cores = 1, refresh = 0, seed = settings$seed
  ))
  draws <- as.array(as(run$value, "stanfit"))
  draws <- draws[, , dimnames(draws)[[3]] != "lp__", drop = FALSE]
  ess <- apply(draws, 3, posterior::ess_bulk)
  list(
    ess_per_second = min(ess) / run$seconds, seconds = run$seconds, ess = min(ess),
    worst_parameter = names(which.min(ess)), r_hat = max(apply(draws, 3, posterior::rhat)),
    chains = dim(draws)[2], iterations = settings$iterations
  )
}

TASKS <- list(
  gradient = time_gradient, optimize = time_optimize, sample = time_sample,
  "group-gradient" = time_group_gradient
)

run_task <- function(task, path, settings) {
  group <- task == "group-gradient"
  trials <- read_trials(path, settings$subject)
  subjects <- max(1, nlevels(trials[["subject"]]))
  if (!group && subjects > 1) stop(path, " has several subjects: choose one with --subject.")
  compiled <- compile_model(trials, group, settings$models)
  set.seed(settings$seed)
  c(
    list(
      task = task, rstantva = format(packageVersion("RStanTVA")),
      rstan = format(packageVersion("rstan")), subjects = subjects, trials = nrow(trials),
      locations = ncol(trials$S), compile_seconds = compiled$seconds, model_reused = compiled$reused
    ),
    TASKS[[task]](compiled$value, trials, settings)
  )
}

main <- function(words) {
  if (length(words) < 2 || !words[1] %in% names(TASKS)) {
    stop("Give a task (", paste(names(TASKS), collapse = ", "), ") and a CSV file.")
  }
  # Stan prints to standard output, which must hold the JSON alone.
  sink(stderr())
  result <- run_task(words[1], words[2], parse_options(words[-(1:2)]))
  sink()
  cat(jsonlite::toJSON(result, auto_unbox = TRUE, digits = NA, na = "null"), "\n", sep = "")
}

if (sys.nframe() == 0) main(commandArgs(trailingOnly = TRUE))

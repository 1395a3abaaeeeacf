"""The works that a methods paragraph can cite, by how it cites them."""

REFERENCES = {
    "Abril-Pla et al., 2023": "Abril-Pla, O., Andreani, V., Carroll, C., et al. (2023). PyMC: A "
    "modern, and comprehensive probabilistic programming framework in Python. PeerJ Computer "
    "Science, 9, e1516.",
    "Bundesen, 1990": "Bundesen, C. (1990). A theory of visual attention. Psychological Review, "
    "97, 523–547.",
    "Dyrholm et al., 2011": "Dyrholm, M., Kyllingsbæk, S., Espeseth, T., & Bundesen, C. (2011). "
    "Generalizing parametric models by introducing trial-by-trial parameter variability: The case "
    "of TVA. Journal of Mathematical Psychology, 55, 416–429.",
    "Gillebert et al., 2012": "Gillebert, C. R., Dyrholm, M., Vangkilde, S., Kyllingsbæk, S., "
    "Peeters, R., & Vandenberghe, R. (2012). Attentional priorities and access to short-term "
    "memory: Parietal interactions. NeuroImage, 62, 1551–1562.",
    "Hoffman & Gelman, 2014": "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn Sampler: "
    "Adaptively setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning "
    "Research, 15, 1593–1623.",
    "McGraw & Wong, 1996": "McGraw, K. O., & Wong, S. P. (1996). Forming inferences about some "
    "intraclass correlation coefficients. Psychological Methods, 1, 30–46.",
    "Meng & Wong, 1996": "Meng, X.-L., & Wong, W. H. (1996). Simulating ratios of normalizing "
    "constants via a simple identity: A theoretical exploration. Statistica Sinica, 6, 831–860.",
    "Rigoux et al., 2014": "Rigoux, L., Stephan, K. E., Friston, K. J., & Daunizeau, J. (2014). "
    "Bayesian model selection for group studies – revisited. NeuroImage, 84, 971–985.",
    "Rouder et al., 2008": "Rouder, J. N., Morey, R. D., Cowan, N., Zwilling, C. E., Morey, C. C., "
    "& Pratte, M. S. (2008). An assessment of fixed-capacity models of visual working memory. "
    "Proceedings of the National Academy of Sciences, 105, 5975–5979.",
    "Tünnermann et al., 2015": "Tünnermann, J., Petersen, A., & Scharlau, I. (2015). Does "
    "attention speed up processing? Decreases and increases of processing rates in visual prior "
    "entry. Journal of Vision, 15(3), 1.",
    "Vehtari et al., 2017": "Vehtari, A., Gelman, A., & Gabry, J. (2017). Practical Bayesian model "
    "evaluation using leave-one-out cross-validation and WAIC. Statistics and Computing, 27, "
    "1413–1432.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. "
    "(2021). Rank-normalization, folding, and localization: An improved R-hat for assessing "
    "convergence of MCMC. Bayesian Analysis, 16, 667–718.",
    "Wagenmakers et al., 2010": "Wagenmakers, E.-J., Lodewyckx, T., Kuriyal, H., & Grasman, R. "
    "(2010). Bayesian hypothesis testing for psychologists: A tutorial on the Savage–Dickey "
    "method. Cognitive Psychology, 60, 158–189.",
}

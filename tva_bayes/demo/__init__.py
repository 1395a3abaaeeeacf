"""A simulated CombiTVA study of four people, for `tva-bayes demo`."""

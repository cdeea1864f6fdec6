"""Priors, likelihoods, curves and their families, formulas and tables."""

"""Regression models of an outcome: their terms, and logistic regression."""

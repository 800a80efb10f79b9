"""R's methods as scikit-learn estimators. Once fitted they are plain arrays, and need no R."""

"""scikit-learn estimators, which only translate to the same jobs that the command runs."""

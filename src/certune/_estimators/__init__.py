"""The penalised models as scikit-learn estimators for one data set."""

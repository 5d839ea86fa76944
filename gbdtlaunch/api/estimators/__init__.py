"""scikit-learn estimators. Only this package imports scikit-learn."""

"""Operators as scikit-learn estimators, and as steps of skrub DataOps pipelines."""

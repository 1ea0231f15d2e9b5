"""The other learners of the multi-label survey, mostly made of scikit-learn's estimators."""

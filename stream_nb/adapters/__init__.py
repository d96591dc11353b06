"""The classifier as an estimator of other libraries. Each module needs the extra of its name."""

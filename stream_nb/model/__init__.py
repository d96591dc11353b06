"""The maths: running statistics, likelihoods, the classifier and its file."""

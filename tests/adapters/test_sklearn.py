import subprocess
import sys

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from stream_nb.adapters.sklearn import NaiveBayesClassifier


@parametrize_with_checks([NaiveBayesClassifier()])
def test_scikit_learns_own_check_passes(estimator, check):
    check(estimator)


def test_partial_fit_in_pieces_equals_one_fit_though_classes_appear_late():
    X, y = load_wine(return_X_y=True)
    pieces = NaiveBayesClassifier()
    for start in range(0, len(y), 50):
        pieces.partial_fit(X[start : start + 50], y[start : start + 50])
    assert np.array_equal(pieces.predict_proba(X), NaiveBayesClassifier().fit(X, y).predict_proba(X))


def test_a_declared_class_without_examples_has_probability_zero():
    model = NaiveBayesClassifier().partial_fit([[1.0], [2.0]], ["b", "b"], classes=["a", "b"])
    assert model.predict_proba([[1.0]]).tolist() == [[0.0, 1.0]]


def test_cross_validation_works_with_missing_values():
    X, y = load_wine(return_X_y=True)
    X[np.random.default_rng(0).random(X.shape) < 0.1] = np.nan
    assert cross_val_score(NaiveBayesClassifier(), X, y, cv=3).mean() > 0.9


def test_using_the_classifier_imports_neither_library():
    code = "import sys, stream_nb; stream_nb.NaiveBayes(); print({'river', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import naive_bayes
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from stream_nb import InputError, NaiveBayes
from stream_nb.adapters.sklearn import NaiveBayesClassifier
from stream_nb.model.feature_warnings import warn_once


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


def test_scikit_learns_check_of_a_frames_names_passes():
    check_dataframe_column_names_consistency("NaiveBayesClassifier", NaiveBayesClassifier())


def test_every_setting_reaches_the_model_and_can_be_searched():
    settings = {
        "alpha": 2.0,
        "schema": {"x0": "ignore"},
        "labels": [0, 1, 2],
        "half_life": 60,
        "ledger_size": 5,
    }
    assert NaiveBayesClassifier().get_params().keys() == inspect.signature(NaiveBayes).parameters.keys()
    X, y = load_wine(return_X_y=True)
    search = GridSearchCV(NaiveBayesClassifier(**settings), {"preset": ["textbook"]}, cv=2).fit(X, y)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert best.model_.describe()["settings"] == NaiveBayes("textbook", **settings).describe()["settings"]
    assert search.best_score_ > 0.9


def test_times_drive_the_half_life():
    model = NaiveBayesClassifier("textbook", half_life=10).fit(
        [[1.0]] * 5, ["old"] * 4 + ["new"], times=[0] * 4 + [40]
    )
    assert model.predict_proba([[1.0]]).tolist() == [pytest.approx([0.8, 0.2])]


def counts(columns, rows=60):
    """Few cells are filled, the last column never, and one row is empty."""
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 3
    X = rng.poisson(np.where(np.arange(columns) % 3 == y[:, None], 0.2, 0.02))
    X[:, -1] = X[1] = 0
    return X, y


@pytest.mark.parametrize("columns", [12, 150])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preset": "textbook"},
        {"schema": {"*": "bernoulli", "x0": "poisson", "x1": "ignore", "x2": "categorical"}},
        {"schema": {"*": "complement"}},
        {"schema": {"*": "ignore", "x0": "gaussian"}},
    ],
    ids=str,
)
def test_a_sparse_matrix_gives_what_a_dense_one_does(options, columns):
    X, y = counts(columns, 30)
    X = X.astype(float)
    X[2, 0] = X[3, 5] = np.nan
    weights = np.arange(len(y)) % 4
    model = NaiveBayesClassifier(**options).fit(sparse.coo_array(X), y, weights)
    options = options | {"schema": model.model_.describe()["settings"]["schema"]}
    dense = NaiveBayesClassifier(**options).fit(X, y, weights).predict_proba(X)
    assert model.predict_proba(sparse.csc_matrix(X)) == pytest.approx(dense)
    assert model.predict_proba(X) == pytest.approx(dense)


@pytest.mark.parametrize(
    ("schema", "theirs"), [(None, naive_bayes.MultinomialNB), ({"*": "bernoulli"}, naive_bayes.BernoulliNB)]
)
def test_weighted_counts_give_scikit_learns_own_probabilities(schema, theirs):
    X, y = counts(200)
    X, weights = sparse.csr_array(X), np.linspace(0, 3, len(y))
    model = NaiveBayesClassifier(schema=schema).partial_fit(X[:30], y[:30], sample_weight=weights[:30])
    model.partial_fit(X[30:], y[30:], sample_weight=weights[30:])
    assert model.predict_proba(X) == pytest.approx(theirs().fit(X, y, weights).predict_proba(X), abs=1e-6)


def test_flags_whose_number_tells_are_no_bag_when_dense_and_get_a_warning_when_sparse(caplog):
    y = np.arange(160) % 2
    X = np.random.default_rng(0).random((160, 110)) < np.where(y, 0.12, 0.02)[:, None]
    assert NaiveBayesClassifier().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.85
    warn_once.cache_clear()
    X = sparse.csr_array(X)
    NaiveBayesClassifier().fit(X, y)
    assert 'give {"*": "binned"}' in caplog.text
    assert NaiveBayesClassifier(schema={"*": "binned"}).fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.85


@pytest.mark.parametrize(("factor", "schema"), [(0.1, {"*": "multinomial"}), (2.7, {})])
def test_sparse_shares_are_a_bag_but_sparse_amounts_are_not(factor, schema):
    X, y = counts(150, 20)
    model = NaiveBayesClassifier().fit(sparse.csr_array(X * factor), y).model_
    assert model.describe()["settings"]["schema"] == schema


def test_weights_that_sum_to_one_count_as_rows():
    X, y = load_wine(return_X_y=True)
    shares = NaiveBayesClassifier().fit(X, y, np.full(len(y), 1 / len(y)))
    assert shares.predict_proba(X) == pytest.approx(NaiveBayesClassifier().fit(X, y).predict_proba(X))


def test_a_measurement_beside_word_counts_stays_one():
    X, y = counts(200)
    X = sparse.csr_array(np.column_stack([y - 0.5, np.where(np.arange(len(y)) == 4, 9000, 0), X]))
    schema = NaiveBayesClassifier().fit(X, y).model_.describe()["settings"]["schema"]
    assert schema == {"*": "multinomial", "x0": "binned", "x1": "binned"}


@pytest.mark.parametrize(
    "vectorizer", [CountVectorizer(), HashingVectorizer(alternate_sign=False, norm=None)]
)
def test_a_pipeline_of_word_counts_needs_no_schema(vectorizer):
    """Either has more columns than a model can have features."""
    texts = [
        f"{'free prize' if n % 2 else 'lunch today'} " + " ".join(f"w{n}x{k}" for k in range(60))
        for n in range(200)
    ]
    pipeline = make_pipeline(vectorizer, NaiveBayesClassifier()).fit(texts, ["ham", "spam"] * 100)
    assert pipeline.predict(["a free prize", "lunch"]).tolist() == ["spam", "ham"]


def test_too_many_columns_that_are_no_counts_are_refused_with_the_cause():
    with pytest.raises(InputError, match="none may be negative"):
        NaiveBayesClassifier().fit(-sparse.eye(2, 20_000), [0, 1])


FRAME = pd.DataFrame(
    {
        "note": ["urgent gift cards", "leave at the door", None, "send gift cards"] * 10,
        "zip": pd.Categorical(["10115", "80331", None, "10115"] * 10),
        "at": pd.to_datetime(
            ["2026-12-26 03:00", "2026-12-29 14:00", None, "2027-01-02 03:30"] * 10, utc=True
        ),
        "items": pd.array([9, 1, None, 8] * 10, dtype="Int64"),
        "known": pd.array([False, True, None, False] * 10, dtype="boolean"),
        "waited": pd.to_timedelta(["2s", "3h", None, "4s"] * 10),
    }
)
FRAUD = pd.Series(["fraud", "fine", "fine", "fraud"] * 10, dtype="category")


@pytest.mark.parametrize("column", FRAME.columns)
def test_each_kind_of_column_is_learned(column):
    model = NaiveBayesClassifier().fit(FRAME[[column]], FRAUD)
    assert model.predict(FRAME[[column]].iloc[[3, 1]]).tolist() == ["fraud", "fine"]


def test_a_frame_is_learned_as_naive_bayes_learns_it():
    model, plain = NaiveBayesClassifier("mail").fit(FRAME, FRAUD), NaiveBayes("mail")
    plain.learn_many(FRAME, FRAUD)
    features = model.model_.describe()["features"]
    assert features.keys() == plain.describe()["features"].keys() > {"at:hour", "note"}
    assert features["zip"]["likelihood"] == features["known"]["likelihood"] == "categorical"
    assert cross_val_score(clone(model), FRAME, FRAUD, cv=2).min() >= 0.75
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(FRAME.drop(columns="zip"))


def test_text_stays_text_in_a_later_batch_that_looks_like_numbers():
    model = NaiveBayesClassifier().fit([["2", 1.0], ["5more", 1.0]] * 5, ["small", "large"] * 5)
    model.partial_fit([["2", 1.0]], ["small"])
    features = model.model_.describe()["features"]
    assert (features["x0"]["likelihood"], features["x0"]["classes"]["small"]["count"]) == ("categorical", 6)
    assert features["x1"]["classes"]["small"]["mean"] == 1


def test_a_frame_of_nothing_but_numbers_in_strings_is_numbers():
    model = NaiveBayesClassifier().fit(pd.DataFrame({"x": ["1.0", "1.2", "5.0", "5.2"]}), [0, 0, 1, 1])
    assert model.predict(pd.DataFrame({"x": ["4.1"]})).tolist() == [1]

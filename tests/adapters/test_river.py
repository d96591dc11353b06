import inspect
from datetime import timedelta

import pandas as pd
import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, naive_bayes, preprocessing

from stream_nb import NaiveBayes
from stream_nb.adapters.river import NaiveBayesClassifier


@pytest.mark.parametrize("check", list(checks.yield_checks(NaiveBayesClassifier())), ids=lambda c: c.__name__)
def test_rivers_own_check_passes(check):
    check(NaiveBayesClassifier())


def test_progressive_validation_of_a_pipeline_scores_as_rivers_own_model_does():
    def score(classifier):
        pipeline = preprocessing.MinMaxScaler() | classifier
        return evaluate.progressive_val_score(
            datasets.Bananas().take(500), pipeline, metrics.Accuracy()
        ).get()

    assert score(NaiveBayesClassifier("river")) == score(naive_bayes.GaussianNB())


def test_a_bag_of_words_with_bigrams_gives_rivers_probabilities():
    ours, theirs = (
        feature_extraction.BagOfWords(ngram_range=(1, 2)) | classifier
        for classifier in (
            NaiveBayesClassifier("river", schema={"*": "multinomial"}),
            naive_bayes.MultinomialNB(),
        )
    )
    for text, label in [("free money now", "spam"), ("lunch now", "ham"), ("free free lunch", "spam")]:
        ours.learn_one(text, label)
        theirs.learn_one(text, label)
    assert ours.predict_proba_one("free lunch today") == pytest.approx(
        theirs.predict_proba_one("free lunch today")
    )


def test_every_setting_reaches_the_model_of_a_clone():
    settings = {
        "alpha": 2.0,
        "schema": {"a": "ignore"},
        "labels": "xy",
        "half_life": timedelta(1),
        "ledger_size": 5,
    }
    clone = NaiveBayesClassifier("textbook", **settings).clone()
    assert clone._get_params().keys() == inspect.signature(NaiveBayes).parameters.keys()
    assert clone.model.checksum() == NaiveBayes("textbook", **settings).checksum()


def test_a_weight_passes_through_a_pipeline_and_progressive_validation():
    pipeline = preprocessing.StandardScaler() | NaiveBayesClassifier("textbook")
    pipeline.learn_one({}, "a", w=3)
    evaluate.progressive_val_score(
        [({}, "b", {"w": 0.5}), ({}, "b", {"w": 0.5})], pipeline, metrics.Accuracy()
    )
    assert pipeline.predict_proba_one({}) == pytest.approx({"a": 0.75, "b": 0.25})


@pytest.mark.parametrize("rule", ["multinomial", "bernoulli"])
def test_a_weighted_batch_of_texts_equals_its_texts_one_by_one(rule):
    texts = pd.Series(["free money now", "lunch now", "", "free free lunch"], index=[7, 5, 3, 1])
    labels, weights = pd.Series(["spam", "ham", "ham", "spam"]), pd.Series([2, 1, 1, 0.5])
    many, one = (feature_extraction.BagOfWords() | NaiveBayesClassifier(schema={"*": rule}) for _ in range(2))
    many.learn_many(texts, labels, w=weights)
    for text, label, w in zip(texts, labels, weights, strict=True):
        one.learn_one(text, label, w=w)
    assert many.predict_proba_many(texts).loc[5].to_dict() == pytest.approx(
        one.predict_proba_one("lunch now")
    )
    assert many.predict_many(texts)[7] == "spam"

import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, naive_bayes, preprocessing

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

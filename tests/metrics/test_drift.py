import random

from stream_nb.metrics.drift import REMEMBERED_BLOCKS, REMEMBERED_ERRORS, ErrorDrift, MixDrift


def alarms(detector, *phases, seed=1):
    """Where the detector rings, on phases of (error rate, labels)."""
    rng = random.Random(seed)
    stream = [rng.random() < rate for rate, count in phases for _ in range(count)]
    return [n for n, wrong in enumerate(stream) if detector.update(wrong)]


def test_a_rise_in_errors_rings_once_and_soon():
    (position,) = alarms(ErrorDrift(), (0.01, 5000), (0.1, 3000))
    assert 5000 < position < 5300


def test_a_model_that_is_learning_rings_no_alarm():
    assert alarms(ErrorDrift(), (0.5, 100), (0.1, 500), (0.01, 20_000)) == []


def test_early_mistakes_do_not_hide_a_later_rise():
    (position,) = alarms(ErrorDrift(), (0.3, 3000), (0.01, 5000), (0.08, 1000))
    assert 8000 < position < 8500


def test_labelling_only_mistakes_rings_no_alarm_and_takes_bounded_memory():
    detector = ErrorDrift()
    assert alarms(detector, (1.0, 3 * REMEMBERED_ERRORS)) == []
    assert len(detector.errors) == REMEMBERED_ERRORS


def test_a_changed_mix_names_the_verdict_that_rose_once():
    detector = MixDrift()
    batches = [{"ham": 70, "spam": 30}] * 32 + [{"ham": 20, "spam": 80}] * 100
    ((verdict, shift),) = filter(None, map(detector.update, batches))
    assert (verdict, shift.before) == ("spam", 0.3)
    assert shift.after > 0.5


def test_a_small_shift_on_a_busy_stream_is_no_drift():
    detector = MixDrift()
    batches = [{"ham": 7000, "spam": 3000}] * 50 + [{"ham": 6000, "spam": 4000}] * 50
    assert not any(map(detector.update, batches))
    assert len(detector.usual) == REMEMBERED_BLOCKS


def test_chance_among_many_rare_classes_is_no_drift():
    rng, detector = random.Random(1), MixDrift()
    assert not any(detector.update({str(rng.randrange(400)): 1}) for _ in range(10_000))

from functools import cache
from math import inf

import numpy as np
import pytest
from scipy.special import expit

from gazeflow.evaluate.intervals import difference
from gazeflow.evaluate.ranking import spearman
from gazeflow.evaluate.scores import bootstrap

LIMITS = {"mean": (0, inf), "spearman": (-1, 1), "percentage": (0, 100)}


def people(rng, count):
    """People's mean errors are log-normal, and their numbers of rows span a factor of about ten."""
    sizes = np.maximum(np.round(30 * rng.lognormal(0, 0.7, count)), 3).astype(int)
    groups = np.repeat(np.arange(count), sizes)

    def each(values):
        return values[groups]

    difficulty = each(5 * rng.lognormal(0, 0.5, count)) * rng.lognormal(0, 0.3, len(groups))
    return groups, {
        "error": difficulty * rng.rayleigh(0.8, len(groups)),
        "rival": difficulty * each(rng.lognormal(0.15, 0.15, count)) * rng.rayleigh(0.8, len(groups)),
        "uncertainty": difficulty * each(rng.lognormal(0, 0.3, count)),
        "inside": 100.0 * (rng.random(len(groups)) < each(expit(rng.normal(2.4, 1, count)))),
    }


def measure(data, rows):
    error = data["error"][rows]
    return {
        "mean": error.mean(),
        "spearman": spearman(error, data["uncertainty"][rows]),
        "percentage": data["inside"][rows].mean(),
        "rival": data["rival"][rows].mean(),
    }


@cache
def truths():
    values = measure(people(np.random.default_rng(0), 30_000)[1], slice(None))
    return values | {"difference": values["rival"] - values["mean"]}


def simulate(count, trials, seed=1):
    """For each quantity, the share of intervals that hold its true value, and their median width."""
    rng, intervals = np.random.default_rng([seed, count]), {}
    for _ in range(trials):
        groups, data = people(rng, count)
        *scores, rival = bootstrap("m", lambda rows, data=data: measure(data, rows), groups, 100, limits=LIMITS)
        for score in scores:
            intervals.setdefault(score.name, []).append(score.interval)
        change, _ = difference({0: rival}, {0: scores[0]})
        intervals.setdefault("difference", []).append((change.low, change.high))
    ends = {name: np.array(pairs).T for name, pairs in intervals.items()}
    return {
        name: (np.mean((low <= truths()[name]) & (truths()[name] <= high)), np.median(high - low))
        for name, (low, high) in ends.items()
    }


@pytest.mark.parametrize("count", [3, 5, 8, 15])
@pytest.mark.parametrize("trials", [400, pytest.param(4000, marks=pytest.mark.slow)])
def test_intervals_cover_the_truth_and_are_not_much_wider_than_that_needs(count, trials):
    noise = 2 * np.sqrt(0.05 * 0.95 / trials)
    for name, (coverage, _) in simulate(count, trials).items():
        assert 0.94 - noise <= coverage <= 0.985 + noise / 2, name


def mean_of(values, groups, limits=(-inf, inf), resamples=20, samples=None):
    values, limits = np.asarray(values, float), {"x": limits}
    return bootstrap("m", lambda rows: {"x": values[rows].mean()}, groups, resamples, limits=limits, samples=samples)[0]


def test_equal_and_symmetric_groups_give_students_interval():
    assert mean_of([1, 2, 3, 4, 5], np.arange(5)).interval == pytest.approx((1.0368, 4.9632), abs=1e-4)


def test_an_interval_stays_within_the_limits_and_is_not_empty_at_one():
    low, high = mean_of([100, 100, 40], np.arange(3), (0, 100)).interval
    assert 0 <= low < 80 < high <= 100
    assert mean_of([0.1, 0.2, 9], np.arange(3), (0, inf)).interval[0] == 0
    low, high = mean_of([100] * 80, np.arange(80) // 10, (0, 100)).interval
    assert 90 < low < 99 < high == 100


def test_one_group_has_no_interval():
    assert np.isnan(mean_of([1, 2], np.zeros(2)).interval).all()


@pytest.mark.parametrize("count", [8, 40])
def test_names_of_groups_and_order_of_rows_do_not_matter(count):
    rng = np.random.default_rng(0)
    groups, data = people(rng, count)
    samples, order = np.arange(len(groups)), rng.permutation(len(groups))
    first = mean_of(data["error"], groups, samples=samples)
    second = mean_of(data["error"][order], rng.permutation(count)[groups[order]].astype(str), samples=samples[order])
    assert second.interval == pytest.approx(first.interval)
    assert second.population == first.population
    assert mean_of(data["error"], groups, samples=samples + 1).population != first.population


def test_many_groups_are_resampled_as_often_as_asked():
    values = np.random.default_rng(0).normal(0, 1, 400)
    score = mean_of(values, np.arange(400), resamples=2000)
    assert len(score.draws) == 2000
    assert np.ptp(score.interval) == pytest.approx(2 * 1.966 * values.std(ddof=1) / 20, rel=0.08)

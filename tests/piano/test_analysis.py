import numpy as np
import pytest

from jaxpde.piano import analysis

pytest.importorskip("sklearn")
NOISE = np.random.default_rng(0).standard_normal((90, 5))
LABELS = np.arange(90) % 3
BLOBS = 20 * np.eye(5)[LABELS] + NOISE


@pytest.mark.parametrize("names", [[0, 1, 2], ["a", "b", "c"], [0.001, 0.01, 0.1]])
def test_the_class_probe_scores_the_test_rows(names):
    labels = np.array(names)[LABELS]
    a_third_wrong = np.r_[labels[60:80], labels[:10]]
    assert analysis.probe_classes(BLOBS[:60], labels[:60], BLOBS[60:], a_third_wrong) == pytest.approx(2 / 3)


def test_the_value_probe_recovers_a_linear_map_and_nothing_from_noise():
    values, unrelated = 3 + NOISE @ [1, -2, 0, 0, 0.5], np.random.default_rng(1).standard_normal(90)
    assert analysis.probe_values(NOISE[:60], values[:60], NOISE[60:], values[60:]) < 1e-4
    assert analysis.probe_values(NOISE[:60], unrelated[:60], NOISE[60:], unrelated[60:]) > 0.9


def test_cluster_scores_tell_blobs_from_noise():
    distinct, mixed = analysis.cluster_scores(BLOBS, LABELS), analysis.cluster_scores(NOISE, LABELS)
    assert distinct.pop("silhouette") > 0.85 and list(distinct.values()) == pytest.approx([1, 1, 1])
    assert abs(mixed["adjusted_rand"]) < 0.05 and mixed["fowlkes_mallows"] == pytest.approx(1 / 3, abs=0.05)


def test_correlations_ignore_the_sign():
    x = np.linspace(0, 3, 30)
    expected = {"rank": 1, "linear": np.corrcoef(x, np.exp(x))[0, 1]}
    assert analysis.correlations(-x[:, None], np.exp(x)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.cluster_scores(BLOBS, LABELS[1:]), "each of the 90"),
        (lambda: analysis.cluster_scores(BLOBS, 0 * LABELS), "same label"),
        (lambda: analysis.cluster_scores(BLOBS, NOISE[:, 0]), "No two rows"),
        (lambda: analysis.probe_values(NOISE, LABELS, NOISE[:, :3], LABELS), "one model"),
        (lambda: analysis.probe_values(NOISE, np.nan * LABELS, NOISE, LABELS), "NaN"),
        (lambda: analysis.umap(NOISE[:2]), "at least 4"),
        (lambda: analysis.correlations(NOISE, LABELS), "one coordinate"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from test_classifiers import world

import dn2a
from dn2a import DN2AClassifier


def few_labels():
    x, y, d = world(2000, domains=4, noise=0.2)
    shown = np.where(np.arange(2000) < 35, y, -1)
    return (x[d < 3], shown[d < 3], d[d < 3]), (x[d == 3], y[d == 3])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"classifier": "linear"}, {"classifier": "knn"}])
def test_scikit_learns_own_checks(options):
    check_estimator(DN2AClassifier(**options))


def test_in_a_pipeline_and_in_cross_validation():
    (x, y, domains), tests = few_labels()
    pipeline = make_pipeline(PCA(24, random_state=0), DN2AClassifier())
    pipeline.fit(x, y, dn2aclassifier__domains=domains)
    assert pickle.loads(pickle.dumps(pipeline)).score(*tests) > 0.95
    assert cross_val_score(DN2AClassifier(), x, y, cv=3, params={"domains": domains}).min() > 0.7


def test_names_serve_as_well_as_numbers():
    (x, y, domains), (tests, _) = few_labels()
    expected = DN2AClassifier().fit(x, y, domains).predict_proba(tests)
    names = [-1 if label < 0 else "abcde"[label] for label in y]
    sites = pd.Series(domains).map("site {}".format)
    for labels in (np.array(names, object), np.array(names), pd.Series(names)):
        named = DN2AClassifier().fit(x, labels, sites, groups=[None] * len(x))
        assert list(named.classes_) == list("abcde")
        np.testing.assert_array_equal(named.predict_proba(tests), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"domains": [0, 1]}, "one entry for each"), ({"y": np.full(1500, -1)}, "two classes")],
)
def test_mistakes_are_named(change, message):
    x, y, _ = world()
    with pytest.raises(ValueError, match=message):
        DN2AClassifier().fit(**{"X": x, "y": y, **change})


def test_it_gives_what_fit_gives(tree, run):
    data = dn2a.read_data(tree)
    model = dn2a.fit(data, encoder=run, classifier="propagate")
    features = model.embed(data)
    estimator = DN2AClassifier("propagate").fit(features, data.labels, data.domains)
    np.testing.assert_array_equal(estimator.predict_proba(features), model.predict_proba(data))
    assert estimator.estimate_["low"] == model.info["estimate"]["low"]


def test_it_does_not_import_torch():
    code = """if True:
        import sys, numpy, dn2a
        x = numpy.random.default_rng(0).normal(size=(60, 9))
        dn2a.DN2AClassifier().fit(x, numpy.arange(60) % 3 - 1, numpy.arange(60) % 2).predict(x)
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)

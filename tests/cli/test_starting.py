"""What a fresh process has to compile and to import."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gaussmix
from tests.generators import clusters, with_blanks

X, y = clusters(0, 300, 3, 3)
TABLE = pd.DataFrame(X).add_prefix("x")
MODELS = {
    "noisy": gaussmix.GaussianMixture(3, noise=True),
    "lowrank": gaussmix.GaussianMixture(3, covariance_type="lowrank", rank=1, tol=1e-3),
    "variational": gaussmix.BayesianGaussianMixture(4),
    "search": gaussmix.GaussianMixtureSearch([2, 3, 4], "diag"),
    "classifier": gaussmix.GaussianMixtureClassifier(1),
    "regressor": gaussmix.GaussianMixtureRegressor(2),
    "mapped": gaussmix.TransformedMixture(gaussmix.GaussianMixture(3), pca=2),
    "clustering": gaussmix.MixtureClustering(3),
}


def run(script, folder, cache=None):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    environment |= {"NUMBA_CACHE_DIR": str(cache)} if cache else {}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, model in MODELS.items():
        getattr(model, "estimator", model).set_params(random_state=0)
        model.fit(TABLE, y).save(folder / f"{name}.json")
    pd.DataFrame(with_blanks(X[:40], 0.05)).add_prefix("x").to_csv(folder / "new.csv", index=False)
    return folder


def commands(name, mark):
    yield ["predict", f"{name}.json", "new.csv", "--out", f"{name}-{mark}-rows.csv"]
    yield ["sample", f"{name}.json", "--out", f"{name}-{mark}-draws.csv"]
    yield ["show", f"{name}.json"]


def test_saved_models_answer_as_the_kernels_do_without_the_compiler(folder, monkeypatch):
    from gaussmix.cli import app

    lines = [line for name in MODELS for line in commands(name, "cold")]
    script = f"""import sys
from gaussmix.cli import app
for line in {lines}:
    assert not app(line, standalone_mode=False)
assert not {{"numba", "pandas", "sklearn"}} & sys.modules.keys()"""
    run(script, folder)
    monkeypatch.chdir(folder)
    for name in MODELS:
        for line in commands(name, "warm"):
            app(line, standalone_mode=False)
        cold, warm = (pd.read_csv(f"{name}-{mark}-rows.csv") for mark in ("cold", "warm"))
        pd.testing.assert_frame_equal(cold, warm, rtol=1e-9)
        cold, warm = (pd.read_csv(f"{name}-{mark}-draws.csv") for mark in ("cold", "warm"))
        pd.testing.assert_frame_equal(cold, warm, rtol=1e-12)


FITS = {
    "fit -k 3 --label y --holdout 0.2 --json": None,
    "fit -k 2 --columns x0 --weights y": None,
    "fit -k 3 --exclude y --covariance tied": gaussmix.GaussianMixture(3, covariance_type="tied"),
    "fit --exclude y": gaussmix.GaussianMixtureSearch(),
    "fit --exclude y --method dp": gaussmix.BayesianGaussianMixture(10),
    "fit --exclude y -k 2-4 --scale standard": gaussmix.TransformedMixture(
        gaussmix.GaussianMixtureSearch([2, 3, 4]), scale="standard"
    ),
    "fit --exclude y -k 3 --pca 2": gaussmix.TransformedMixture(gaussmix.GaussianMixture(3), pca=2),
    "cluster --label y": gaussmix.MixtureClustering(),
    "classify --label y": gaussmix.GaussianMixtureClassifier(),
}


def test_fits_need_neither_scikit_learn_nor_pandas_and_save_what_the_estimators_do(folder):
    TABLE.assign(y=y).to_csv(folder / "labelled.csv", index=False)
    lines = [
        f"{line} labelled.csv --model fit-{i}.json --assign fit.csv".split()
        for i, line in enumerate(FITS)
    ]
    script = f"""import sys
from gaussmix.cli import app
for line in {lines}:
    assert not app(line, standalone_mode=False)
    assert not {{"pandas", "sklearn"}} & sys.modules.keys(), line"""
    run(script, folder)
    for i, model in enumerate(FITS.values()):
        if model is not None:
            getattr(model, "estimator", model).set_params(random_state=0)
            model.fit(TABLE, y.astype(str).astype(object)).save(folder / "own.json")
            assert (folder / f"fit-{i}.json").read_text() == (folder / "own.json").read_text()


def test_a_fit_and_a_later_prediction_write_the_same_digits(folder):
    TABLE.to_csv(folder / "table.csv", index=False)
    fit = "fit table.csv -k 3 --model m.json --assign -"
    written = [
        run(
            f"import sys, gaussmix.cli as c; sys.argv[1:] = {line.split()}; c.main()", folder
        ).stdout
        for line in (fit, "predict m.json table.csv")
    ]
    assert written[0].splitlines() == written[1].splitlines()
    assert len(written[0].splitlines()) == 1 + len(TABLE)


def test_python_compiles_nothing_to_load_and_predict(folder, tmp_path):
    script = f"""import gaussmix, pandas as pd
rows = pd.read_csv("new.csv")
print([gaussmix.load(name + ".json").predict(rows).tolist() for name in {list(MODELS)}])
try:
    gaussmix.load("noisy.json").predict(rows.assign(x1=float("inf")))
except ValueError as error:
    print(error)"""
    done, rows = run(script, folder, tmp_path), pd.read_csv(folder / "new.csv")
    assert not done.stderr
    assert not list(tmp_path.rglob("*.nbc"))
    predictions, error = done.stdout.splitlines()
    for model, found in zip(MODELS.values(), json.loads(predictions), strict=True):
        np.testing.assert_allclose(found, model.predict(rows))
    assert "row 0, column 'x1' is inf" in error


def test_many_rows_get_the_kernels(folder):
    script = """import sys, numpy as np
from gaussmix import persistence
from gaussmix.engines.queries import ask, predict
model = persistence.read("noisy.json")
for n in 10, 2_000_000:
    ask(predict, model, np.zeros((n, 3)))
    print("numba" in sys.modules)"""
    assert run(script, folder).stdout.split() == ["False", "True"]


# Of the functions that the process has compiled or read from the cache.
SIGNATURES = """import gc
from gaussmix._numba.jit import Deferred
def signatures():
    used = (f for f in gc.get_objects() if type(f) is Deferred and "dispatcher" in vars(f))
    return {(f.__qualname__, types) for f in used for types in f.dispatcher.signatures}
"""


def test_the_helper_of_a_first_fit_compiles_only_what_a_fit_uses(tmp_path):
    script = """import numpy as np, gaussmix
rows = np.random.default_rng(0).normal(size=(200, 2))
gaussmix.GaussianMixtureSearch([1, 2], random_state=0).fit(rows)
before = signatures()
from gaussmix.cli.compiling import later_half
later_half()
print(*(name for name, _ in signatures() - before))"""
    assert set(run(SIGNATURES + script, tmp_path).stdout.split()) <= {"widen_range"}


def test_after_compile_no_command_needs_another_kernel(tmp_path, monkeypatch):
    table = TABLE.assign(y=y, word=np.array([*"abc"])[y], weight=1 + y % 2)
    table.to_csv(tmp_path / "whole.csv", index=False)
    table.assign(x0=table["x0"].mask(table.index % 9 == 0)).to_csv(
        tmp_path / "holes.csv", index=False
    )
    jobs = [
        "fit --exclude y,weight",
        "fit --exclude y -k 3 --weights weight --covariance VEV --bootstrap 5",
        "fit --exclude y,weight --method dp",
        "fit --exclude y,weight -k 2 --rank 1 --scale standard",
        "fit --columns x0 -k 2 --stability 2",
        "cluster --exclude y,weight",
        "classify --label y --exclude weight",
    ]
    lines = [
        line.split()
        for name in ("whole.csv", "holes.csv")
        for job in jobs
        for line in (f"{job} {name} --model m.json --assign out.csv", "sample m.json")
    ]
    script = f"""from gaussmix.cli import app
assert not app(["compile"], standalone_mode=False)
compiled = signatures()
for line in {lines}:
    assert not app(line, standalone_mode=False)
    assert not (new := signatures() - compiled), (line, [name for name, _ in new])"""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # so that one process does it all
    assert "Everything for the CPU is compiled" in run(SIGNATURES + script, tmp_path).stderr

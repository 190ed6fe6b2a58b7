"""Scaffolding for the redesign: the outputs of every model, method and policy on small crowds.

python -m tests.frozen write FOLDER [PATTERN]   on the code before the move
python -m tests.frozen check FOLDER [PATTERN]   on the code after it
"""

import logging
import pickle
import re
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tests import conftest  # noqa: F401  # isort: skip
import crowdjax as cj
from tests.helpers import ratings, votes, workbench

FAST = {"warmup": 30, "draws": 30, "chains": 2, "max_iterations": 300}
CLOSED = {
    "map": "mean median raykar m-ah m-sh m-abs m-cbs regressor majority weighted-majority "
    "one-coin two-coin dawid-skene",
    "vb": "hierarchical hierarchical-spammer hierarchical-difficulty crossed caseload "
    "caseload-lean caseload-ordinal pooled ordinal one-coin two-coin dawid-skene ebcc "
    "multivariate multivariate-published multivariate-spammer",
    "gibbs": "raykar m-abs m-cbs one-coin two-coin dawid-skene",
}
GENERAL = {
    "map": "glad welinder classifier one-coin-drift heavy_tailed",
    "svi": "m-binary m-ah one-coin",
    "nuts": "m-ah",
}
MODELS = {getattr(cj.models, n).name: getattr(cj.models, n) for n in cj.models.__all__}
POLICIES = {
    "numbers": "auto least-confident random fixed-k o-cbs o-cbs+ o-cbs-random o-cbs-random-worker "
    "o-cbs-least-loaded welinder-perona",
    "classes": "auto least-confident lindley-avg lindley-okg seq-random seq-welinder",
    "levels": "auto",
    "attributes": "auto",
}


def crowd(kind, **extra):
    if kind in ("numbers", "attributes"):
        (table, truth), reading = ratings(), {"scale": (0, 100)}
        if kind == "attributes":
            table = table.assign(other=table.label.to_numpy() * 0.5 + np.arange(len(table)) % 9)
            truth, reading["label"] = (
                pd.DataFrame({"label": truth, "other": truth / 2}),
                [
                    "label",
                    "other",
                ],
            )
    else:
        table, truth = votes(n_classes=2 if kind.startswith("two") else 3)
        reading = {"kind": "ordinal" if kind.endswith("levels") else "categorical"}
    if extra.get("features"):
        reading["features"] = pd.DataFrame({"x": truth + np.arange(len(truth)) % 3})
    if extra.get("time"):
        table, reading["time"] = table.assign(when=np.arange(len(table))), "when"
    return cj.read(table, **reading), truth


def kind_for(name):
    if name in ("two-coin", "welinder", "m-binary"):
        return "two levels" if name == "m-binary" else "two"
    if name.startswith("multivariate"):
        return "attributes"
    own = MODELS[name].kind if name in MODELS else "continuous"
    return {"continuous": "numbers", "ordinal": "levels", "categorical": "classes"}[own]


def fitted(name, method, kind=None, gold=False, features=False, **options):
    features = features or name in ("classifier", "regressor")
    data, truth = crowd(kind or kind_for(name), features=features, time="drift" in name)
    model = name if name in MODELS or name == "auto" else workbench(name)
    known = truth.iloc[:6] if gold else None
    short = FAST | ({"max_iterations": 3} if method == "svi" else {})
    fit = cj.fit(data, model, method=method, gold=known, **short, **options)
    found = {"tasks": fit.tasks, "workers": fit.workers, "trace": fit.trace, "notes": fit.notes}
    found |= {"score": fit.score(truth), "flags": cj.flag_workers(fit), "text": repr(fit)}
    if fit.probabilities is not None:
        found |= {"p": fit.probabilities, "c": fit.confusion, "v": fit.prevalence}
    if features:
        found["predicted"] = fit.predict(data.features)
    return found


def simulated(name):
    found = cj.simulate(name, n_tasks=12, n_workers=5, labels_per_task=3)
    return {"labels": found.data.to_frame(), "truth": found.truth, "workers": found.workers}


def replayed(policy, kind, **options):
    data, truth = crowd(kind)
    found = cj.replay(data, policy, truth=truth, runs=2, **options)
    return {k: v for k, v in vars(found).items() if isinstance(v, pd.DataFrame | pd.Series)}


def asked(policy, kind, **options):
    data, _ = crowd(kind)
    table, reading = data.to_frame(), {"kind": data.kind}
    if data.scale is not None:
        reading["scale"] = (0, 100)
    campaign = cj.Campaign(data.tasks, data.workers, policy=policy, **reading, **options)
    first = campaign.ask(5)
    campaign.tell(table.iloc[::2])
    return {"first": first, "second": campaign.ask(10)}


def cases():
    for method, names in CLOSED.items():
        for name in names.split():
            yield f"fit {name} {method}", partial(fitted, name, method)
    for name in ("mean", "m-cbs", "one-coin", "hierarchical", "pooled", "multivariate"):
        yield f"fit {name} gold", partial(fitted, name, "auto", gold=True)
    for kind in POLICIES:
        yield f"fit auto {kind} gold", partial(fitted, "auto", "auto", kind, gold=True)
    for kind in ("numbers", "classes"):
        yield f"fit auto {kind} features", partial(fitted, "auto", "auto", kind, features=True)
    for name in ("m-cbs", "dawid-skene"):
        yield f"fit {name} levels", partial(fitted, name, "auto", "levels")
    for method, names in GENERAL.items():
        for name in names.split():
            yield f"general {name} {method}", partial(fitted, name, method)
    yield "general raykar batches", partial(fitted, "raykar", "svi", batch_size=10)
    for name in MODELS:
        yield f"simulate {name}", partial(simulated, name)
    for kind, names in POLICIES.items():
        for name in names.split():
            yield f"replay {name} {kind}", partial(replayed, name, kind)
            if kind != "attributes":
                yield f"ask {name} {kind}", partial(asked, name, kind)
    yield "ask information numbers", partial(asked, "information", "numbers", model="m-cbs")


def same(old, new):
    if isinstance(old, pd.DataFrame):
        pd.testing.assert_frame_equal(old, new, rtol=1e-7, atol=1e-9)
    elif isinstance(old, pd.Series):
        pd.testing.assert_series_equal(old, new, rtol=1e-7, atol=1e-9)
    elif isinstance(old, np.ndarray):
        np.testing.assert_allclose(old, new, rtol=1e-7)
    else:
        assert old == new, f"{old} became {new}"


def main(action, folder, pattern=""):
    warnings.simplefilter("ignore")
    logging.disable()
    n = 0
    for name, case in cases():
        path = Path(folder, name)
        if not re.search(pattern, name) or (action == "check") != path.exists():
            continue
        try:
            found = case()
            if action == "write":
                path.write_bytes(pickle.dumps(found))
            for key, old in pickle.loads(path.read_bytes()).items():
                same(old, found[key])
            n += 1
        except Exception as error:
            print(f"FAILED {name}: {error!r:.400}", flush=True)
    print(f"{n} cases hold.")


if __name__ == "__main__":
    main(*sys.argv[1:])

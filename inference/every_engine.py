"""One model under every engine, on a simulated crowd: `python inference/every_engine.py`."""

import pandas as pd

import crowdjax as cj

crowd = cj.simulate("raykar", n_tasks=100, n_workers=9, labels_per_task=5, scale=(0, 100))

# Short chains are enough for a crowd this small. A fit warns if they are not.
engines = {"map": {}, "svi": {}, "nuts": {"chains": 2, "warmup": 200, "draws": 500}}

rows = {}
for method, options in engines.items():
    fit = cj.fit(crowd.data, "raykar", method=method, **options)
    scores = fit.score(crowd.truth)
    rows[method] = {
        "mae": scores["mae"],
        "coverage of 90% intervals": scores["coverage"],
        "interval": fit.interval_kind,
        "iterations": fit.n_iterations,
    }

# The engines agree on the consensus. They differ in how far their intervals can be trusted.
print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())

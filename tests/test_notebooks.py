import ast
import io
import json
import re

import pytest

from tests.helpers import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))

# What each notebook's prose says of its outputs, as code to run after its last cell.
CLAIMS = {
    "1-consensus": """
flagged = cj.flag_workers(fit).loc[lambda flags: flags != ""]
assert sorted(flagged.index) == ["w01", "w02", "w03"]
assert fit.workers.competence["w02"] < 0.1 < 1 < fit.workers.competence[["w01", "w03"]].min()
assert scores.mae.is_monotonic_decreasing and scores.mae.iloc[3] < scores.mae.iloc[2] / 2
assert scores.coverage.idxmin() == "default" and scores.coverage["default with gold"] > 0.9
assert cj.load("marks.crowdjax").tasks.equals(calibrated.tasks)
""",
    "2-own-likelihood": """
assert first.diagnostics().r_hat < 1.02
draws = second.to_arviz()["posterior"]
for site, made in {"slip": 1 / 12, "noise": 0.24}.items():
    assert draws[site].quantile(0.025) < made < draws[site].quantile(0.975)
ranking = az.compare({name: fit.to_arviz() for name, fit in fits.items()})
assert ranking.index[0] == "with_slips"
assert abs(ranking.elpd_diff["normal"]) > 4 * ranking.dse["normal"]
assert second.score(truth)["mae"] < 0.7 * first.score(truth)["mae"]
""",
    "3-budget": """
assert len(bought) == len(three_each) == 600
assert campaign.fit.score(truth)["accuracy"] > fits["three each"].score(truth)["accuracy"] + 0.05
assert by_skill[0.9].iloc[-1] > 300
assert by_task.size()[verdict == "disputed"].mean() > by_task.size()[verdict != "disputed"].mean()
assert errors[600]["auto"] < errors[600]["least-confident"] < errors[600]["random"]
ends = pd.DataFrame(stops).T
assert ends.labels.is_monotonic_increasing and ends.error.is_monotonic_decreasing
assert ends.labels.max() < 1200
""",
    "4-multivariate": """
adverse = fit.workers.filter(like="adverse").stack()
assert {*adverse.index[adverse > 0.5]} == {("w0", "adverse[pan]"), ("w1", "adverse[tilt]")}
mean, default, joint = scores.mae
assert mean - default > default - joint > 1
""",
}


def outputs_of(cell, variables):
    """Run a cell as Jupyter would, and give the type of each thing that it displays.

    It runs in this process, which saves starting a kernel and shares compiled code.
    """
    from IPython.core.formatters import DisplayFormatter
    from matplotlib import pyplot

    code, value = ast.parse(cell), None
    displays = isinstance(code.body[-1], ast.Expr) and not cell.endswith(";")
    last = ast.Expression(code.body.pop().value) if displays else None
    exec(compile(code, "<cell>", "exec"), variables)
    if displays:
        value = eval(compile(last, "<cell>", "eval"), variables)
    types = [] if value is None else list(DisplayFormatter().format(value)[0])
    for number in pyplot.get_fignums():
        pyplot.figure(number).savefig(io.BytesIO(), format="png", dpi=30)
        pyplot.close(number)
        types.append("image/png")
    return types


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_stored_bare_and_uses_the_public_interface(path):
    cells = json.loads(path.read_text())["cells"]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    assert "**simulated**" in "".join(cells[0]["source"])
    text = "\n".join("".join(cell["source"]) for cell in cells)
    assert not re.search(r"from crowdjax|import crowdjax\.|\w\._[a-z]", text)
    for target in re.findall(r"\]\((\.\./[^)#]+)", text):
        assert (path.parent / target).exists(), target


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(p.stem, marks=[pytest.mark.arviz] if "import arviz" in p.read_text() else [])
        for p in NOTEBOOKS
    ],
)
def test_a_notebook_runs_and_shows_what_it_says(name, tmp_path, monkeypatch):
    import nbformat
    from matplotlib import pyplot

    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    nbformat.validate(notebook)
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    pyplot.close("all")
    variables = {"__name__": "__main__"}
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in outputs_of(cell, variables)]
    assert outputs.count("image/png") >= 2
    assert "text/html" in outputs
    for claim in ast.parse(CLAIMS[name]).body:
        exec(compile(ast.unparse(claim), ast.unparse(claim), "exec"), variables)

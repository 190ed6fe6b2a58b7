import json
import os
import re
import tempfile

import pytest

from tests.helpers import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
STRICT = "import crowdjax, warnings; warnings.simplefilter('error', crowdjax.ConvergenceWarning)"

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
""",
    "4-multivariate": """
adverse = fit.workers.filter(like="adverse").stack()
assert {*adverse.index[adverse > 0.5]} == {("w0", "adverse[pan]"), ("w1", "adverse[tilt]")}
mean, default, joint = scores.mae
assert mean - default > default - joint > 1
""",
}


def executed(name, folder, claims=""):
    """Run a notebook in `folder`, and then `claims` among its variables."""
    import nbformat
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient import NotebookClient

    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    nbformat.validate(notebook)
    first, last = map(nbformat.v4.new_code_cell, (STRICT, claims))
    notebook.cells = [first, *notebook.cells, last]
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    with tempfile.TemporaryDirectory() as sockets:  # whose paths must be short
        # With no folders to look in, the only kernel is the running interpreter's own.
        kernels = KernelSpecManager(kernel_dirs=[])
        manager = AsyncKernelManager(
            kernel_spec_manager=kernels, transport="ipc", ip=f"{sockets}/kernel"
        )
        NotebookClient(notebook, manager, timeout=900).execute(
            cwd=folder, env=environment | {"IPYTHONDIR": sockets}, cleanup_kc=True
        )
    return notebook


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
def test_a_notebook_runs_and_shows_what_it_says(name, tmp_path):
    cells = executed(name, tmp_path, CLAIMS[name]).cells
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    assert any("text/html" in output.get("data", {}) for output in outputs)

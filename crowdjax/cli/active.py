"""The commands for active labelling."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import crowdjax as cj
from crowdjax.cli import options as shared, output
from crowdjax.cli.commands import app
from crowdjax.cli.model_files import find_model
from crowdjax.cli.reading import Reading, files_in, read_labels, takes_reading_options
from crowdjax.errors import DataError, count, quote

PolicyName = Annotated[
    str, Option("--policy", help="auto, information, least-confident, o-cbs+, lindley-avg, ...")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A setting of the policy, such as tau=12; repeat."),
]
Budget = Annotated[float | None, Option(help="The most labels to buy; with --costs, money.")]
Costs = Annotated[Path | None, Option(help="A file of worker and cost, or task, worker and cost.")]
Cap = Annotated[int | None, Option(help="The most labels that one worker gives in all.")]

_REASONS = {
    "settled": "every task is known well enough",
    "budget": "the budget is too small",
    "worker_cap": "the workers have reached their cap",
    "exhausted": "no worker is left for the tasks that need one",
}


@app.command("next")
@takes_reading_options
def next_pairs(
    file: shared.File,
    n: Annotated[int, Option("-n", help="How many pairs.")] = 10,
    policy: PolicyName = "auto",
    settings: Settings = None,
    model: shared.ModelName = "auto",
    tasks: Annotated[Path | None, Option(help="A file with a column task: more to label.")] = None,
    workers: Annotated[
        Path | None, Option(help="A file with a column worker: only these are asked.")
    ] = None,
    available: Annotated[Path | None, Option(help="A file of the pairs on offer.")] = None,
    for_worker: Annotated[str | None, Option("--for", help="Choose tasks for this worker.")] = None,
    anyone: Annotated[bool, Option("--anyone", help="Choose tasks alone.")] = False,
    budget: Budget = None,
    costs: Costs = None,
    max_per_worker: Cap = None,
    seed: shared.Seed = 0,
    *,
    reading: Reading,
) -> None:
    """Choose the task and worker pairs to label next, and print them as CSV."""
    chosen, rules = find_model(model), _policy(policy, settings)
    data = read_labels(file, reading, [chosen], rules.score.kind)
    campaign = cj.Campaign(
        workers=_ids(workers, "worker"),
        available=available,
        labels=data,
        model=chosen,
        policy=rules,
        budget=budget,
        costs=costs,
        max_per_worker=max_per_worker,
        seed=seed,
    )
    campaign.add(_ids(tasks, "task"))
    pairs = campaign.ask(n, worker=for_worker, anyone=anyone)
    if pairs.empty and n:
        reason = _REASONS.get(campaign.stop_reason or "", "no task is left for that worker")
        output.say(f"Nothing is worth buying: {reason}.")
    elif len(pairs) < n:
        output.say(f"Only {count(len(pairs), 'pair')} can be asked for now.")
    output.print_table(pairs.drop(columns="worker") if anyone else pairs, index=False)


@app.command()
@takes_reading_options
def replay(
    file: shared.File,
    policy: PolicyName = "auto",
    settings: Settings = None,
    model: shared.ModelName = "auto",
    truth: shared.Truth = None,
    budget: Budget = None,
    runs: Annotated[int, Option(help="How many runs, each with a seed of its own.")] = 1,
    start: Annotated[int, Option(help="Begin with this many random labels for each task.")] = 0,
    batch: Annotated[int | None, Option(help="Labels bought between refits.")] = None,
    costs: Costs = None,
    max_per_worker: Cap = None,
    seed: shared.Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write curve.csv, stops.csv and bought.csv here.")
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Run a policy against recorded labels, and print its error against labels spent as CSV."""
    names = ["curve.csv", "stops.csv", "bought.csv"]
    if out is not None:
        output.check_folder(out, names, [file, truth, costs, *files_in(reading)])
    chosen, rules = find_model(model), _policy(policy, settings)
    data = read_labels(file, reading, [chosen], rules.score.kind)
    result = cj.replay(
        data,
        rules,
        truth=truth,
        budget=budget,
        runs=runs,
        seed=seed,
        start=start,
        batch=batch,
        costs=costs,
        max_per_worker=max_per_worker,
        model=chosen,
    )
    labels, error = result.stops[["labels", "error"]].mean()
    output.say(
        f"Over {count(runs, 'run')}, {policy} stopped at {labels:,.0f} of "
        f"{count(data.n_labels, 'label')} ({', '.join(result.stops['reason'].unique())}), with an "
        f"error of {error:.4g} against {truth or 'the consensus of all the labels'}."
    )
    if out is None:
        output.print_table(result.curve, index=False)
        return
    tables = [result.curve, result.stops, result.bought]
    output.write_tables(out, dict(zip(names, tables, strict=True)))
    output.say(f"Wrote {', '.join(names)} in {out}.")


def _policy(name: str, settings: list[str] | None) -> "cj.active.Policy":
    changes = {}
    for setting in settings or ():
        key, equals, text = setting.partition("=")
        if not equals:
            raise DataError(f"--set takes NAME=VALUE, such as tau=12, not {quote(setting)}.")
        changes[key.strip().replace("-", "_")] = _value(text.strip())
    return cj.active.policy(name, **changes)


def _value(text: str) -> Any:
    try:
        return json.loads({"none": "null"}.get(text.lower(), text.lower()))
    except ValueError:
        return text


def _ids(file: Path | None, role: str) -> Any:
    from crowdjax.active.costs import id_column
    from crowdjax.io.tables import open_table

    return None if file is None else id_column(open_table(file), role).distinct

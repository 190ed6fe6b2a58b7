"""The sections on whether the fit can be trusted: its convergence, and its error."""

import pandas as pd

from crowdjax import plot
from crowdjax.errors import count
from crowdjax.report.about_tasks import MOST_ATTRIBUTES
from crowdjax.report.blocks import Block, Gallery, Grid, Picture, Points, Section, Tile, picture
from crowdjax.results import scoring
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief, number, percent

# Each of `Fit.score`'s figures: its name, what it means, and whether it is a share.
_SCORES = {
    "n_tasks": ("Tasks scored", "those with a truth, leaving out gold", False),
    "mae": ("Mean absolute error", "the average distance from the truth", False),
    "rmse": ("Root mean square error", "the same, with large errors counting for more", False),
    "coverage": ("Truths inside their interval", "90% if the intervals are right", True),
    "level_mae": ("Mean error of the level", "after rounding the consensus to a level", False),
    "level_accuracy": ("Levels exactly right", "after rounding both to a level", True),
    "accuracy": ("Accuracy", "how often the consensus is right", True),
    "baseline_accuracy": ("Accuracy to beat", "that of always giving the commonest class", True),
    "confidence": ("Mean confidence", "if it is above the accuracy, the fit is too sure", True),
    "mcc": ("Matthews' correlation", "1 is perfect and 0 is guessing, however rare a class", False),
    "log_loss": ("Log loss", "lower is better; a confident mistake costs most", False),
    "sensitivity": ("Sensitivity", "how many tasks that are truly {} are found", True),
    "specificity": ("Specificity", "how many of the other tasks are told from them", True),
    "spearman": ("Spearman's correlation", "1 is the true order, and 0 a random one", False),
    "pair_accuracy": ("Pairs in the right order", "a random order has half of them", True),
    "micro_f1": ("Micro F1", "balances precision and recall, over all tags together", False),
    "macro_f1": ("Macro F1", "the mean of each tag's own F1, so rare tags count as much", False),
    "precision": ("Precision", "how many of the consensus's parts are right", True),
    "recall": ("Recall", "how many of the true parts are found", True),
    "f1": ("F1", "balances precision and recall; 1 is perfect", False),
    "wer": ("Word error rate", "words to change, for each 100 true ones", False),
    "iou": ("Intersection over union", "how far the shapes coincide; 1 is perfect", False),
    "dice": ("Dice coefficient", "the same, by the F1 of the pixels", False),
    "distance": ("Mean distance", "from the truth, where 0 is the same answer", False),
    "auc": ("Area under the ROC curve", "1 is a perfect ranking, and 0.5 a random one", False),
}


def convergence(fit: Fit) -> Section:
    found = fit.diagnostics()
    steps = f" after {count(fit.n_iterations, 'iteration')}" if fit.n_iterations else ""
    if not fit.converged:
        verdict = f"It did not converge, so its figures may be wrong. {' '.join(found.problems)}"
    elif steps or len(found.sites):
        verdict = f"It converged{steps}: running longer should not change the answer."
    else:
        verdict = "It is worked out in one step, so there is nothing to converge."
    blocks: list[Block] = [f"The model is {fit.model}, fitted by {fit.method}. {verdict}"]
    if fit.notes:
        blocks.append(Points(fit.notes))
    if len(found.sites):
        rows = [
            ("Largest R-hat", f"{found.r_hat:.3f}", "near 1 if separate runs agree; at most 1.05"),
            ("Least effective sample size", number(found.ess), "at least 100"),
            ("Divergences", f"{found.divergences:,}", "none"),
        ]
        blocks.append(Grid(["The sampler's check", "Found", "What it should be"], "lrl", rows))
    if fit.n_iterations > 1:
        wanders = "A sampler wanders about a steady level"
        sign = wanders if len(found.sites) else "It should level off"
        caption = f"How well the model explains the labels. {sign}."
        blocks.append(Gallery([picture(caption, plot.trace, fit, wide=True)]))
    state, tone = ("Converged", "good") if fit.converged else ("Not converged", "bad")
    tile = Tile(state, f"{brief(fit.model, 30)}, by {fit.method}", tone)
    return Section("convergence", "The model and its convergence", tile, blocks)


def error(fit: Fit, truths: scoring.Truths) -> Section:
    scores, classes = fit.score(truths.table), fit.data.classes
    positive = "" if classes is None or classes.empty else brief(classes[-1], 30)
    rows = []
    for key, value in scores.items():
        measure, _, attribute = str(key).partition("[")
        name, meaning, share = _SCORES.get(measure, (measure, "", False))
        name = name.replace("Tasks", f"{fit.data.noun.title()}s")
        if attribute:
            name = f"{name}: {brief(attribute[:-1], 30)}"
        elif fit.data.attributes:
            name = f"{name}: all attributes together"
        shown = f"{value:.1%}" if share and pd.notna(value) else number(value)
        rows.append((name, shown, meaning.format(positive)))
    tile = None
    if "answers" in fit.contents.result.kind.shows:
        tile = Tile(number(scores.iloc[1]), f"{_SCORES[scores.index[1]][0]}, against the truth")
    elif "accuracy" in scores:
        tile = Tile(percent(scores["accuracy"]), "of known truths are matched")
    elif "spearman" in scores:
        tile = Tile(number(scores["spearman"], 2), "rank correlation with the truth")
    elif "mae" in scores:
        tile = Tile(number(scores["mae"]), "mean error against the truth")
    blocks: list[Block] = [
        "These truths were kept from the fit, and are used only to check it.",
        Grid(["Measure", "Value", "Meaning"], "lrl", rows),
        Gallery(_pictures(fit, truths.table, scores)),
    ]
    if truths.notices:
        blocks += ["Notes from reading the truths:", Points(truths.notices)]
    return Section("error", "Error against the truth", tile, blocks)


def _pictures(fit: Fit, known: pd.DataFrame, scores: pd.Series) -> list[Picture]:
    result = fit.contents.result
    if "classes" in result.kind.shows:
        caption = "What the consensus is, for each true class. Right answers are on the diagonal."
        pictures = [picture(caption, plot.consensus, fit, known)]
        if pd.notna(scores.get("auc")) and result.probabilities.shape[1] == 2:
            caption = "What moving the threshold would do. The top left corner is perfect."
            pictures.append(picture(caption, plot.roc, fit, known))
        return pictures
    if "intervals" not in result.kind.shows:
        return []
    caption = "Each point is a task. The nearer to the dashed line, the better."
    pictures = [
        picture(caption, plot.consensus, fit, known, attribute=name)
        for name in list(fit.data.by_attribute)[:MOST_ATTRIBUTES]
        if len(scoring.against(result, known, name))
    ]
    if not fit.data.attributes:
        caption = "How many tasks are within each distance of the truth."
        pictures.append(picture(caption, plot.cumulative_match, fit, known))
    return pictures

"""The section that shows the answers of the most doubtful tasks, over their consensus."""

import numpy as np

from crowdjax import plot
from crowdjax.core.protocols.kind import UnsupportedError
from crowdjax.plot.of_answers import can_draw, given_to
from crowdjax.report.blocks import Block, Cell, Gallery, Grid, Section, picture
from crowdjax.results.fitted import Fit
from crowdjax.wording import brief, percent

_MOST_TASKS, _LONGEST = 6, 400


def answers(fit: Fit) -> Section:
    result = fit.contents.result
    if result.parts[0].answers is None:
        raise UnsupportedError("These labels have no structure to show.")
    tasks, title = result.tasks, "The answers behind the consensus"
    order = np.argsort(tasks["confidence"].to_numpy(), stable=True)
    worst = order[tasks["n_labels"].to_numpy()[order] > 0][:_MOST_TASKS]
    text = "The tasks with the lowest confidence, each with its workers' answers."
    if can_draw(result):
        pictures = [picture("", plot.answers, fit, task) for task in tasks.index[worst]]
        return Section("answers", title, None, [text, Gallery(pictures)])
    words = result.parts[0].answers.details
    marks = "doubtful" in words
    blocks: list[Block] = [text + " Doubtful words of the consensus are in [brackets]." * marks]
    for at in worst:
        consensus = tasks["consensus"].iloc[at]
        if marks:
            own = words.loc[words["task"] == at, ["word", "doubtful"]].itertuples(index=False)
            consensus = " ".join(f"[{word}]" if doubtful else word for word, doubtful in own)
        sure = f"{brief(tasks.index[at], 30)}: confidence {percent(tasks['confidence'].iloc[at])}"
        rows = [(Cell("consensus", "chief"), Cell(_shown(consensus), "chief"))]
        rows += [
            (Cell(brief(w, 30), "quiet"), Cell(_shown(a))) for w, a in given_to(result, at).items()
        ]
        blocks.append(Grid([sure, "Answer"], "ll", rows))
    return Section("answers", title, None, blocks)


def _shown(answer: object) -> str:
    return brief(answer, _LONGEST) or "(none)"

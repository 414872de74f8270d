"""A task in the shape of a scan: its samples are fixes, and it has options, rows, measures and columns of its own.

`test_tasks.py` drops it into a copy of the package. A fix is hit if an alarm within the budget is on a function of it.
"""

import numpy as np

from vuleval.core.choices import COUNTS
from vuleval.core.hashing import digest
from vuleval.metrics.resampling import share
from vuleval.store.schemas import FLAG, TEXT, table
from vuleval.store.tables import read_rows
from vuleval.tasks.base.job import Job
from vuleval.tasks.base.journals import predict_all, tally
from vuleval.tasks.base.measured import Measured, resamples_for
from vuleval.tasks.base.options import SEED, SPLITTING, Option
from vuleval.tasks.base.samples import read_samples
from vuleval.tasks.base.task import Headline, Task
from vuleval.tasks.tables.scored import UNITS, overall, run_table

BUDGET = Option("most_lines", COUNTS, 2000, "The longest function that counts.", "N")
SCOPE = Option("scope", ("whole", "hinted"), None, "For --task fix.", picks_sample=True)


class FixJob(Job):
    def execute(self, journals, output):
        rows = [row for row in self.inputs.part("test") if row["label"]]
        samples = read_samples(self.inputs.functions, [row["function_id"] for row in rows])
        outcomes = predict_all("fix", self.plan.method.detector(), [*samples.values()], journals, self.study.progress)
        hits = dict.fromkeys(sorted(row["fix_id"] for row in rows), False)
        for row in rows:
            fits = samples[row["function_id"]].code.count("\n") < self.plan[BUDGET]
            hits[row["fix_id"]] |= fits and outcomes[row["function_id"]].predicted
        output.write("hits", table(fix_id=TEXT, hit=FLAG), [{"fix_id": fix, "hit": hit} for fix, hit in hits.items()])
        return tally(list(outcomes.values())) | {"sample": digest(list(hits))[:12]}


class FixTask(Task):
    name = "fix"
    summary = "find each fix"
    title = "Fixes found"
    place = 50
    options = (*SPLITTING, SEED, SCOPE, BUDGET)
    baselines = ("always", "never")
    headline = Headline("net_recall", "net recall")

    def job(self):
        return FixJob

    def measure(self, run, groups=True):
        rows = read_rows(run.path("hits"))
        resamples, every = resamples_for(rows), np.arange(len(rows))
        found, whole = resamples.total(every, [row["hit"] for row in rows]), resamples.total(every)
        draws = {"net_recall": share(found, whole, "no fix"), "coverage": share(whole, whole, "no fix")}
        yield Measured("all", len(rows), len(rows), len(rows), draws)

    def tables(self, runs, title, in_full):
        return [run_table(runs, title, UNITS, overall({"Net recall": "net_recall"}), [])]

    def size(self, scores):
        return f"{scores['n']} fixes"

    def evidence(self, scores):
        return scores["n"], ["fix", "fixes"]


TASK = FixTask()

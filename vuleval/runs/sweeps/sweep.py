"""The `sweep` stage: check everything, build the datasets, and carry out each run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from vuleval.core.errors import SetupError, UsageError, VulevalError, unknown_name
from vuleval.core.progress import Progress, counted
from vuleval.core.spending import Budget
from vuleval.runs.ensembles.members import member_names
from vuleval.runs.run import gather
from vuleval.runs.sweeps.datasets import Recipe
from vuleval.runs.sweeps.ensembles import combine
from vuleval.runs.sweeps.files import Entry, SweepFile, placed
from vuleval.runs.sweeps.grid import CANNOT_RUN, FAILED, LEFT_OUT, Cell, Contrast, Ending, Overrides, expand
from vuleval.runs.sweeps.work import Site, ending_of, foresee, foresee_on, in_turn, lacking, spread
from vuleval.store.artifacts import open_artifact
from vuleval.store.dataset import dataset_names, find_dataset
from vuleval.store.runs import notes_of
from vuleval.store.tables import Row
from vuleval.system.workers.cluster import Cluster
from vuleval.tasks.base.options import MAX_COST, SEED, TRAIN_ON, without
from vuleval.tasks.detection import contrasts

Endings = dict[Cell, Ending]
_SOURCES = (
    "sources", "repos", "limit", "offline", "full_clones", "import", "paths", "columns", "vulnerable", "date_order",
)  # fmt: skip


@dataclass(frozen=True)
class Sweep:
    site: Site
    recipes: Mapping[str, Recipe]
    cells: Sequence[Cell]
    contrasts: Sequence[Contrast]
    max_cost: float | None
    ensembles: Sequence[Cell] = ()


def _datasets_of(cell: Cell) -> list[str]:
    return [cell.dataset, *([home.partition(":")[0]] if (home := cell.request[TRAIN_ON]) else [])]


def _on_dataset(file: SweepFile, site: Site, name: str) -> SweepFile:
    """The sweep on a dataset of the user's, which is used as it is."""
    find_dataset(site.workspace, name)
    if len(file.datasets) > 1 or any("dataset" in e.values for e in (file.defaults, *file.runs, *file.contrasts)):
        raise unknown_name("dataset of this sweep", name, file.datasets)
    for entry in file.datasets.values():
        settings = {key: value for key, value in entry.values.items() if key not in _SOURCES}
        file = replace(file, datasets={name: Entry(entry.where, settings)})
    return file


def _check(site: Site, cell: Cell, known: Sequence[str]) -> None:
    """A mistake stops the whole sweep now. What this machine lacks stops only the runs that need it, later."""
    with placed(f"{cell.where}: {cell.method}"):
        if cell.dataset not in known:
            raise unknown_name("dataset", cell.dataset, known)
        if cell.request.ensembles:
            member_names(cell.method)
            return
        plan = cell.without_home().plan(replace(site, progress=Progress()).study(cell.dataset))
        for method in plan.methods:
            with suppress(SetupError):
                method.build()


def _can_be_planned(site: Site, cell: Cell) -> bool:
    try:
        cell.plan(site.study(cell.dataset))
    except UsageError:
        return False
    return True


def plan_sweep(file: SweepFile, site: Site, dataset: str | None, overrides: Overrides) -> Sweep:
    """Changes nothing. `dataset` picks one of the file's datasets, or takes the place of its only one."""
    named = {name for entry in (file.defaults, *file.runs) for name in entry.values.get("dataset", ())}
    if dataset and dataset not in {*file.datasets, *named}:
        file = _on_dataset(file, site, dataset)
    everywhere = "dataset" in file.defaults.values or all("dataset" in e.values for e in (*file.runs, *file.contrasts))
    names = list(file.datasets) or ([] if everywhere else [find_dataset(site.workspace, dataset).name])
    values = {MAX_COST.name: file.max_cost, **overrides.values}
    cells, compared = expand(file, names, replace(overrides, values=values))
    recipes = {}
    for name, entry in file.datasets.items():
        with placed(entry.where):
            recipes[name] = Recipe(site.study(name), entry, file.folder).for_workspace()
            recipes[name].check()
    known = [*dataset_names(site.workspace), *(name for name, recipe in recipes.items() if recipe.has_source)]
    cells = [cell for cell in cells if dataset in (None, cell.dataset)]
    if not cells:
        raise UsageError(f"no run of this sweep is on the dataset '{dataset}'. Leave -d out.")
    for cell in cells:
        if not cell.baseline:
            _check(site, cell, sorted(set(known)))
    # A baseline that learns has no place in a table without a training part.
    cells = [cell for cell in cells if not cell.baseline or _can_be_planned(site, cell)]
    used = {name for cell in cells for name in _datasets_of(cell)}
    recipes = {name: recipe for name, recipe in recipes.items() if name in used}
    compared = [each for each in compared if each.first.cell in cells]
    ensembles = [cell for cell in cells if cell.request.ensembles]
    return Sweep(
        site, recipes, [cell for cell in cells if cell not in ensembles], compared, MAX_COST.of(values), ensembles
    )


def _homeless(sweep: Sweep) -> Endings:
    known = {*dataset_names(sweep.site.workspace), *(name for name, r in sweep.recipes.items() if r.has_source)}
    return {
        cell: Ending(CANNOT_RUN, f"it trains on the dataset '{name}'. Make that with: vuleval import -d {name} ...")
        for cell in sweep.cells
        for name in _datasets_of(cell)
        if name not in known
    }


def forecast(sweep: Sweep, cluster: Cluster | None = None) -> Endings:
    """What is cached, what would run and what cannot."""
    steps = {name: recipe.pending() for name, recipe in sweep.recipes.items()}
    found = _homeless(sweep)
    firsts = {
        cell: next(filter(None, map(steps.get, _datasets_of(cell))), None) for cell in sweep.cells if cell not in found
    }
    found |= foresee_on(cluster, sweep.site, firsts) if cluster else {}
    found |= {cell: foresee(sweep.site, cell, first) for cell, first in firsts.items() if cell not in found}
    for cell in sweep.ensembles:
        found[cell] = combine(sweep.site, cell, found, None)
    listed = (*sweep.cells, *sweep.ensembles)
    return {cell: found[cell] for cell in listed if not (cell.baseline and found[cell].state == CANNOT_RUN)}


def _build(sweep: Sweep, site: Site, cells: Sequence[Cell], ended: Endings) -> dict[Cell, int]:
    """Builds all that the cells stand on, once. Gives the number of samples of each that can now run."""
    broken: dict[str, Ending] = {}
    for name in dict.fromkeys(name for cell in cells for name in _datasets_of(cell) if name in sweep.recipes):
        try:
            replace(sweep.recipes[name], study=site.study(name)).build()
        except (VulevalError, OSError) as error:
            broken[name] = ending_of(error, site.progress)
    built: dict[object, int | Ending] = {}
    sizes = {}
    for cell in cells:
        found: int | Ending | None = next(filter(None, map(broken.get, _datasets_of(cell))), None)
        study = site.study(cell.dataset)
        need: tuple[object, ...] = ()
        try:
            if found is None:
                plan = cell.plan(study)
                card = plan.method.card
                need = cell.dataset, plan.task, *without(plan.values, SEED).items(), card.repo_input, card.executable
                if need not in built:
                    job = gather(study, plan)
                    if site.cluster:
                        job.download()
                    built[need] = job.count()
                found = built[need]
        except (VulevalError, OSError) as error:
            found = built[need] = ending_of(error, site.progress)
        if isinstance(found, Ending):
            ended[cell] = found
        else:
            sizes[cell] = found
    return sizes


def run_sweep(sweep: Sweep, cluster: Cluster | None = None, worker_jobs: int = 1) -> Endings:
    """One run's failure stops no other. A baseline that has no place in its table is left out."""
    site, progress, ended = sweep.site, sweep.site.progress, _homeless(sweep)
    if not cluster:
        # Said now, and not after hours of building.
        ended |= {cell: lack for cell in sweep.cells if cell not in ended and (lack := lacking(site, cell))}
    for detail, number in Counter(found.detail for found in ended.values()).items():
        progress.warn(f"{counted(number, 'run')} cannot run here: {detail}")
    cells = [cell for cell in sweep.cells if cell not in ended]
    cells = cells if any(not cell.baseline for cell in cells) else []
    building = replace(site, jobs=max(2, cluster.size()), cluster=cluster) if cluster else site
    sizes = _build(sweep, building, cells, ended)
    budget, away = Budget(sweep.max_cost), replace(site, jobs=worker_jobs, announced=set(site.announced))
    endings = spread(cluster, site, away, sizes, budget) if cluster else in_turn(site, sizes, budget)
    said: set[str] = set()
    for number, (cell, ending) in enumerate(endings, 1):
        ended[cell] = ending
        for warning in (text for text in ending.warnings if text not in said and not cell.baseline):
            said.add(warning)
            progress.warn(warning)
        reason = f": {ending.detail}" if ending.detail else ""
        progress.note(f"sweep: {number:,} of {len(sizes):,}, {ending.state}: {cell}{reason}")
    for cell in sweep.ensembles:
        ended[cell] = combine(site, cell, ended, budget)
    listed = (cell for cell in (*sweep.cells, *sweep.ensembles) if cell in sizes or not cell.baseline)
    return {cell: ended[cell] for cell in listed if ended[cell].state != LEFT_OUT}


def unfinished(endings: Endings) -> list[Cell]:
    """The cells that the sweep is not complete without."""
    return [cell for cell, end in endings.items() if not (end.run or (cell.optional and end.state == CANNOT_RUN))]


def contrast_rows(sweep: Sweep, endings: Endings) -> Iterator[Row]:
    """Of the contrasts that have both their runs."""
    for each in sweep.contrasts:
        sides = []
        for side in (each.first, each.second):
            study, name = sweep.site.study(side.cell.dataset), endings.get(side.cell, Ending(FAILED)).run
            if name and (run := open_artifact(study.dataset.results_dir / "runs" / name)):
                sides.append(contrasts.scored(run, gather(study, side.cell.plan(study)) if side.unseen else None))
        if len(sides) == 2:
            about = {"contrast": each.name, "dataset": each.first.cell.dataset}
            for row in contrasts.contrast(sides):
                for key, side, (judged, _) in zip(("first", "second"), (each.first, each.second), sides, strict=True):
                    row[key] |= {"setting": side.cell.setting + " unseen" * side.unseen}
                    row[key] |= {"method": judged.run.summary["method"], "notes": notes_of(judged.run)}
                yield about | row

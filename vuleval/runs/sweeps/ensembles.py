"""A sweep's votes and stacks. They come last and are made on this machine, as they need the other runs."""

from collections.abc import Mapping
from dataclasses import replace

from vuleval.core.errors import VulevalError
from vuleval.core.progress import Progress
from vuleval.core.spending import Budget
from vuleval.runs.ensembles.ensemble import Ensemble
from vuleval.runs.ensembles.members import member_names
from vuleval.runs.sweeps.grid import CACHED, CANNOT_RUN, RAN, WOULD_RUN, Cell, Ending
from vuleval.runs.sweeps.work import Site, ending_of


def combine(site: Site, cell: Cell, ended: Mapping[Cell, Ending], budget: Budget | None) -> Ending:
    """Without a budget, it only says what would happen."""
    own = {other: ending for other, ending in ended.items() if other.dataset == cell.dataset and not other.baseline}
    study = (site if budget else replace(site, progress=Progress())).study(cell.dataset)
    try:
        # The name of a method whose run is missing would mean an older run.
        for other in (each for each in own if not own[each].run and each.method in member_names(cell.method)):
            pending = own[other].state == WOULD_RUN
            return Ending(WOULD_RUN, "after its members") if pending else Ending(CANNOT_RUN, f"it needs {other}")
        ensemble = Ensemble.of(study, cell.method, cell.request, [each.run for each in own.values() if each.run])
        stored = ensemble.finished()
        made = ensemble.run(budget) if budget else stored
        return Ending(CACHED if stored else RAN if made else WOULD_RUN, run=made.folder.name if made else None)
    except (VulevalError, OSError) as error:
        if not budget and any(ending.state == WOULD_RUN for ending in own.values()):
            return Ending(WOULD_RUN, "after its members")
        return ending_of(error, site.progress)

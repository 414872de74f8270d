"""The first screen: which method is best, whether its lead is real, and whether the dataset can be trusted."""

from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from vuleval.core.display import some
from vuleval.core.progress import counted
from vuleval.datasets.auditing.checks import CAUTION, LEAK, NOT_CHECKED
from vuleval.datasets.formats.rows import NOT_DATA, OUTSIDE_SPLIT
from vuleval.datasets.study import list_reasons
from vuleval.documents.document import Answer, Cell, Dot, Figure, Intervals, Section, Table, cell_text, folded
from vuleval.metrics.names import TRUSTED_GROUP
from vuleval.report.analysis.contests import Contest, Entrant, Lead, difference_cells
from vuleval.report.analysis.leaks import leaks_in
from vuleval.report.analysis.tables import EARLIER, LEVEL, split_title
from vuleval.report.sections.leaks import with_leaks
from vuleval.report.sections.methods import METHODS, kind_of, line_on
from vuleval.store.tables import Row
from vuleval.tasks.base.groups import left_out
from vuleval.tasks.tables.scored import LOOKING_UP, LOW_COVERAGE, USUAL_CAUSES

LEADS, AUDIT = "Paired tests", "Audit"
_BEST, _REAL, _TRUST = "Which method is best?", "Is the lead real?", "Can I trust this dataset?"
MOST_RANKED = 10
_MANY_DROPPED = 0.05


def _scored(contest: Contest, entrant: Entrant) -> str:
    seeds = f" over {len(entrant.runs)} seeds" * (len(entrant.runs) > 1)
    return f"{contest.metric_words} {cell_text(entrant.cell(contest.metric))}{seeds}"


def _at_chance(contest: Contest) -> bool:
    return contest.task.is_binary and (contest.rivals[0].value("mcc") or 0) <= 0


def _unproven(contest: Contest) -> str:
    """Why no method is named the best, if none has shown anything."""
    if not contest.is_unproven(contest.rivals[0]):
        return ""
    if not (own := [each for each in contest.rivals if not each.is_baseline]):
        return "Only baselines have run."
    highest = f"Baselines aside, the highest is that of {own[0].name}, {cell_text(own[0].cell(contest.metric))}."
    return f"No method has a {contest.metric_words} that is above 0 by more than chance. {highest}"


def _elsewhere(first: Contest, others: Sequence[Contest]) -> list[str]:
    """A winner on one task must not hide that it shows nothing on a stricter one."""
    stricter = (each for each in others if each.task is not first.task and each.task.headline.needs_proof)
    if not (contest := next((each for each in stricter if each.rivals), None)):
        return []
    best = contest.rivals[0]
    found = _unproven(contest) or f"The best is {best.name}, with {_scored(contest, best)}."
    return [f"{contest.task.title}, on {contest.size}: {found[0].lower()}{found[1:]}"]


def _has_trusted(contest: Contest) -> bool:
    """Whether trusted labels give the sample a second score."""
    scored = any(each.score(contest.metric, TRUSTED_GROUP) for each in contest.entrants)
    return scored and "trusted labels" not in contest.notes


def _on_trusted(contest: Contest) -> list[str]:
    """The best method's score without the doubtful labels, and any method that then passes it."""
    best, metric = contest.rivals[0], contest.metric
    if not _has_trusted(contest) or (value := best.value(metric, TRUSTED_GROUP)) is None:
        return []
    top = max(contest.rivals, key=lambda each: -1 if (own := each.value(metric, TRUSTED_GROUP)) is None else own)
    text = f"On trusted labels it scores {cell_text(best.cell(metric, TRUSTED_GROUP))}"
    if (top.value(metric, TRUSTED_GROUP) or 0) > value:
        text += f", and {top.name} scores more: {cell_text(top.cell(metric, TRUSTED_GROUP))}"
    return [f"{text}."]


def near_perfect_warning(contests: Sequence[Contest]) -> list[str]:
    names = list(dict.fromkeys(each.name for contest in contests for each in contest.entrants if each.is_near_perfect))
    return [f"A near-perfect score on real data is rarely right: {some(names, 3)}. {USUAL_CAUSES}"] * bool(names)


def best_answer(contest: Contest | None, others: Sequence[Contest]) -> Answer:
    if contest is None:
        return Answer(_BEST, "No method has been scored yet", "plain", ["Try: vuleval run --method tfidf"])
    if not contest.rivals:
        reason = contest.entrants[0].scored[0].cells["all", contest.metric]["reason"]
        why = f"{contest.metric_words} is undefined: {reason}." if reason else "Only oracles have run."
        return Answer(_BEST, "Cannot tell", "caution", [why])
    best = contest.rivals[0]
    sentences = [f"{_scored(contest, best)}; {contest.title}.", *_on_trusted(contest)]
    more = _elsewhere(contest, others)
    if _at_chance(contest):
        return Answer(_BEST, "None", "bad", [f"No method has an MCC above 0, which is chance; {contest.title}.", *more])
    more += [f"The report also has {counted(len(others), 'other test sample')}."] * bool(others)
    if reason := _unproven(contest):
        return Answer(_BEST, "None", "caution" if contest.is_small else "bad", [reason, contest.subtitle, *more])
    if higher := [
        it.name for it in contest.rivals if (it.value(contest.metric) or 0) > (best.value(contest.metric) or 0)
    ]:
        sentences.append(f"A higher score, which could be chance, is that of {some(higher, 3)}.")
    if best.could_look_up:
        sentences.append(f"It {LOOKING_UP}.")
    if best.is_near_perfect:
        sentences.append("So high a score more often comes from a leak than from a good detector.")
    if best.is_baseline:
        beaten = any(not each.is_baseline for each in contest.rivals)
        sentences.append("No method beats this trivial baseline." if beaten else "Only baselines have run.")
    if (coverage := best.value("coverage") or 0) < LOW_COVERAGE:
        sentences.append(f"It answered for only {coverage:.0%} of the sample.")
    oracle = next((each for each in contest.entrants if each.is_oracle), None)
    if oracle and (oracle.value(contest.metric) or 0) > (best.value(contest.metric) or 0):
        sentences.append("An oracle scores more, but does not count: its context comes from the fix.")
    tone = "caution" if best.is_near_perfect or best.could_look_up else "plain"
    kind = kind_of(best.facts)
    about = f"{kind[0].upper()}{kind[1:]}: {line_on(best.facts)}"
    return Answer(_BEST, best.name, tone, sentences + more, METHODS, about)


def lead_answer(contest: Contest | None) -> Answer:
    if contest is None or not (leads := contest.leads):
        return Answer(_REAL, "Nothing to compare", "plain", ["A paired test needs two methods on one test sample."])
    if _at_chance(contest):
        return Answer(_REAL, "There is none", "plain", ["No method does better than a constant answer."], LEADS)
    if _unproven(contest):
        return Answer(_REAL, "There is none", "plain", ["No method is shown to do better than a guess."])
    if any(lead.difference.p is None for lead in leads):
        return Answer(_REAL, "Cannot tell", "caution", ["The sample has too few fixes for a test."], LEADS)
    doubtful = [lead for lead in leads if not lead.is_real]
    first = (doubtful or leads)[0]
    margin, p = map(cell_text, difference_cells(first.difference))
    sentences = [f"Its lead in {contest.metric_words} over {first.over.name} is {margin} (p {p})."]
    if doubtful:
        verdict, tone = "It could be chance", "caution"
        if (first.difference.p or 0) < LEVEL:
            sentences.append("That does not hold for every seed.")
        if len(doubtful) > 1:
            sentences.append(f"Also within chance of it: {some([lead.over.name for lead in doubtful[1:]], 3)}.")
    else:
        verdict, tone = ("Probably", "caution") if contest.is_small else ("Yes", "good")
        sentences += [f"It beats each of the {len(leads)} others in a paired test."] * (len(leads) > 1)
        best = contest.rivals[0]
        if best.could_look_up or (best.is_near_perfect and contest.task.headline.needs_proof):
            verdict, tone = "Only if it did not see the answers", "caution"
    baselines = [lead for lead in leads if lead.over.is_baseline]
    if not contest.rivals[0].is_baseline and not baselines:
        sentences.append("No trivial baseline has run on this sample.")
    elif not contest.rivals[0].is_baseline and doubtful and all(lead.is_real for lead in baselines):
        sentences.append("It does beat every trivial baseline.")
    if contest.is_small:
        sentences.append(f"The sample is small: {contest.size}.")
    return Answer(_REAL, verdict, tone, sentences, LEADS)


def _dropped(imported: Mapping[str, Any]) -> tuple[str, float]:
    """What the import left out, and the share of the rows that this is. A README beside the data is no row."""
    reasons = {reason: n for reason, n in imported["skipped"].items() if reason not in (NOT_DATA, OUTSIDE_SPLIT)}
    lost = sum(reasons.values())
    rows = lost + imported["functions"]
    return f"The import left out {lost:,} of {rows:,} rows ({list_reasons(reasons)}).", lost / rows


def trust_answer(
    contests: Sequence[Contest],
    audited: Sequence[Row],
    settings: Row,
    synthetic: bool,
    imported: Mapping[str, Any] | None = None,
) -> Answer:
    """For the split that the other answers rest on, or else the dataset's own."""
    contest, scored = next(iter(contests), None), [(it.facts["split"], it.facts["protocol"]) for it in contests]
    by, protocol = scored[0] if contest else (settings["by"], settings["protocol"])
    rows, split = [row for row in audited if (row["by"], row["protocol"]) == (by, protocol)], split_title(by, protocol)
    leaks, cautions, unchecked = (
        [row for row in rows if row["level"] == each] for each in (LEAK, CAUTION, NOT_CHECKED)
    )
    sentences = []
    if not rows:
        verdict, tone = "Not audited", "caution"
        sentences.append(f"Run 'vuleval audit --split {by} --protocol {protocol}', and then the report again.")
    else:
        verdict, tone = ("No, it leaks", "bad") if leaks else ("With care", "caution") if cautions else ("Yes", "good")
        found = counted(len(leaks), "leak") if leaks else "no leak"
        sentences.append(f"The audit finds {found} and {counted(len(cautions), 'caution')} ({split}).")
        if gravest := leaks or cautions:
            titles = [row["title"][0].lower() + row["title"][1:] for row in gravest]
            sentences.append(f"{'Leaks' if leaks else 'Cautions'}: {some(titles, 3)}.")
        if unchecked:
            sentences.append(f"{len(unchecked)} of {len(rows)} checks could not be made.")
        if contest and EARLIER in contest.notes:
            sentences.append("That is the dataset as it now is. The scores come from an earlier state of it.")
        suspect = contest and any(each.is_near_perfect for each in contest.entrants)
        if tone == "good" and (unchecked or suspect or (contest and (contest.is_small or EARLIER in contest.notes))):
            verdict, tone = "No leak was found", "plain"
    for other in dict.fromkeys((row["by"], row["protocol"]) for row in audited):
        if other != (by, protocol) and other in scored and (its := leaks_in(audited, *other)):
            sentences.append(f"Another split has {counted(len(its), 'leak')} ({split_title(*other)}).")
    if cautions_of_task := contest.task.cautions(contest.notes) if contest else []:
        sentences += cautions_of_task
        verdict, tone = ("With care", "caution") if tone in ("good", "plain") else (verdict, tone)
    dropped, share = _dropped(imported) if imported else ("", 0)
    sentences += [dropped] * bool(share)
    if share >= _MANY_DROPPED and tone in ("good", "plain"):
        verdict, tone = "With care", "caution"
    if synthetic:
        verdict, tone = "No, it is synthetic", "bad"
    return Answer(_TRUST, verdict, tone, sentences, AUDIT)


def ranking_figure(contest: Contest) -> list[Figure]:
    scored = [(each, score) for each in contest.entrants if (score := each.score(contest.metric))]
    oracles = [pair for pair in scored if pair[0].is_oracle][:2]
    shown = [pair for pair in scored if not pair[0].is_oracle][: MOST_RANKED - len(oracles)] + oracles
    if not shown:
        return []
    rows = [(each.name, [Dot(score, hollow=each.is_oracle)]) for each, score in shown]
    series = ["All labels", "Trusted labels"] * _has_trusted(contest)
    for (each, _), (_, dots) in zip(shown, rows, strict=True):
        if series and (trusted := each.score(contest.metric, TRUSTED_GROUP)):
            dots.append(Dot(trusted, 1, each.is_oracle))
    caption = "A dot is a score, and its bar is the 95% interval."
    caption += " Over several seeds, it is the standard deviation." * any(
        score.spread is not None for _, score in shown
    )
    caption += " A bar that covers 0 could be chance." * contest.task.headline.needs_proof
    caption += " A hollow dot is an oracle." * bool(oracles)
    caption += left_out([each.name for each, score in scored if (each, score) not in shown])
    title = f"{'Methods' if contest.task.method_kind == 'detector' else 'Retrievers'} by {contest.metric_words}"
    chart = Intervals(contest.metric_words, rows, series, [kind_of(each.facts) for each, _ in shown])
    return [Figure(title, contest.subtitle, chart, caption)]


def _reading(lead: Lead) -> str:
    if lead.difference.p is None:
        return "too few fixes to test"
    return "real" if lead.is_real else "not in every seed" if lead.difference.p < LEVEL else "could be chance"


def _leads_table(contest: Contest) -> Table:
    best = contest.rivals[0]
    rows: list[list[Cell]] = [
        [lead.over.name, lead.over.cell(contest.metric), *difference_cells(lead.difference), _reading(lead)]
        for lead in contest.leads
    ]
    caption = f"The best is {best.name}, with {_scored(contest, best)}. {contest.size}. In percent."
    notes = []
    if any(len(each.runs) > 1 for each in contest.rivals):
        notes.append("Seeds count by their mean. A real lead must also hold between any two of the seeds.")
    header = ["Against", f"Its {contest.metric_words}", "Lead of the best", "p", "The lead is"]
    warnings = ["With so small a sample, intervals and p-values are themselves rough."] * contest.is_small
    # A phone shows only the first columns, so there the verdict comes early.
    order = itemgetter(0, 4, 2, 3, 1)
    table = Table(f"The lead: {contest.title}", header, rows, caption, notes, warnings)
    return table.shown_as(list(order(header)), [list(order(row)) for row in rows])


def leads_section(contests: Sequence[Contest]) -> Section:
    tested = [contest for contest in contests if contest.leads and not _unproven(contest)]
    tables = [table for contest in tested for table in with_leaks(contest, [_leads_table(contest)])]
    text = (
        "The best method against each other one, on the same resamples of whole fixes. Its lead is real if every test "
        f"has p under {LEVEL}. Oracles take no part. 'vuleval compare A B' tests any two runs on every score."
    )
    return Section(LEADS, text * bool(tables), [*tables[:1], *folded("On the other test samples", tables[1:])])

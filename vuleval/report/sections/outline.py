"""Puts the sections of a report in order."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from vuleval.core.progress import counted
from vuleval.documents.colours import coloured
from vuleval.documents.document import Block, Document, Figure, Section, Table, folded, joined, mapped
from vuleval.report.analysis.contests import Contest, contests_in
from vuleval.report.analysis.leaks import leaks_in
from vuleval.report.analysis.tables import by_sample, runs_in, sample_tables, split_title
from vuleval.report.sections import answers
from vuleval.report.sections.breakdowns import groups_section, precision_recall_figures, retrieval_figures
from vuleval.report.sections.cases import cases_section
from vuleval.report.sections.contrasts import contrasts_section, published_section
from vuleval.report.sections.dataset import audit_tables, dataset_section, skipped_section
from vuleval.report.sections.leaks import with_leaks
from vuleval.report.sections.methods import methods_section
from vuleval.report.sections.options import Options
from vuleval.report.sections.overlap import overlap_section
from vuleval.report.sections.runs import commands_section, run_sections
from vuleval.report.sections.terms import explained
from vuleval.report.sections.transcripts import transcripts_section
from vuleval.store.artifacts import Artifact
from vuleval.store.dataset import DatasetFolder
from vuleval.store.runs import on_earlier_data
from vuleval.store.tables import Row
from vuleval.tasks.registry import all_tasks

_SYNTHETIC = "This dataset holds synthetic projects with made-up CVE ids. Its scores say nothing about real code."
_STAND_IN = "A method marked as a stand-in ran on other weights than its own, and the scores are not that method's."
_NOT_AUDITED = "This split has not been audited, and so may have leaks. Run: vuleval audit"
_MARK = "synthetic data"
_COLUMNS = (
    "Precision is the share of alarms that are right, and recall the share of vulnerable functions that are found. F1 "
    "combines the two, and PR AUC is the area under their curve. Coverage is the share that got a verdict."
)


def _task_sections(
    scores: Sequence[Row], earlier: Collection[str], contests: Sequence[Contest], audited: Sequence[Row]
) -> list[Section]:
    samples = by_sample(scores)
    order = [(each.facts["split"], each.facts["protocol"], each.facts["sample"]) for each in contests]
    by_key = {(each.task.name, *key): each for each, key in zip(contests, order, strict=True)}
    sections, explained_above = [], list[str]()
    for task in all_tasks().values():
        blocks: list[Block] = [figure for each in contests if each.task is task for figure in retrieval_figures(each)]
        for key in sorted((key for key in samples if key[0] == task.name), key=lambda key: order.index(key[1:])):
            main, *others = sample_tables(key, samples[key], earlier, True)
            if not any((row["by"], row["protocol"]) == key[1:3] for row in audited):
                main = replace(main, notes=[*main.notes, _NOT_AUDITED])
            own = [main, *folded(f"{counted(len(others), 'more table')} on this sample", others)]
            own += task.blocks(contest.standings) if (contest := by_key.get(key)) else []
            blocks += with_leaks(contests[order.index(key[1:])], own)
        meaning = joined(" ", task.headline.meaning, _COLUMNS * task.is_binary)
        text = joined(" ", f"A method must {task.summary}.", meaning * (meaning not in explained_above))
        explained_above += [meaning] * bool(blocks)
        sections += [Section(task.title, text, blocks)] * bool(blocks)
    return sections


def _audit_section(audited: Sequence[Row], first: Contest | None) -> Section:
    splits = list(dict.fromkeys((row["by"], row["protocol"]) for row in audited))
    splits.sort(key=lambda split: first is None or split != (first.facts["split"], first.facts["protocol"]))
    blocks: list[Block] = []
    for split in splits:
        checks, *remedies = audit_tables([row for row in audited if (row["by"], row["protocol"]) == split])
        if blocks:
            blocks += folded(f"{split_title(*split).capitalize()}: {checks.caption}", [checks, *remedies])
        else:
            blocks += [checks, *folded("Examples and remedies", remedies)]
    text = "A leak makes scores on a split unsound. A caution is a trait to keep in mind when you read them."
    return Section(answers.AUDIT, text if audited else "No split has been audited. Run: vuleval audit", blocks)


def _marked(blocks: Sequence[Block]) -> list[Block]:
    """A table or figure may be exported alone, so each says that its data is synthetic."""

    def mark(block: Block) -> Block:
        if isinstance(block, Table) and "synthetic" not in block.title and "as published" not in block.title:
            return replace(block, title=f"{block.title} ({_MARK})")
        if isinstance(block, Figure) and _MARK not in block.title + block.subtitle:
            return replace(block, subtitle=f"{block.subtitle} ({_MARK})")
        return block

    return mapped(blocks, mark)


def _subtitle(shown: Mapping[str, Artifact], runs: Sequence[Artifact]) -> str:
    fixes = shown["collect"].summary
    text = counted(fixes["fixes"], "fix", "fixes")
    if functions := shown["slice"].summary if "slice" in shown else None:
        text = f"{counted(functions['functions'], 'function')}, {functions['vulnerable']:,} vulnerable"
    if functions and functions["fixes"] and fixes["repositories"]:
        text += f", from {counted(functions['fixes'], 'fix', 'fixes')} in {counted(fixes['repositories'], 'project')}"
    if not runs:
        return f"{text}. No method has run."
    text = f"{counted(len(runs), 'run')} of methods that look for vulnerabilities, on {text}."
    return f"{text} Scores are in percent, with 95% intervals in brackets."


def compose(
    dataset: DatasetFolder,
    shown: Mapping[str, Artifact],
    runs: Sequence[Artifact],
    scores: Sequence[Row],
    audited: Sequence[Row],
    options: Options,
) -> tuple[Document, dict[str, str]]:
    """The report, and the text of each file that belongs beside it."""
    earlier = on_earlier_data(dataset, runs)
    contests = [
        replace(each, leaks=leaks_in(audited, each.facts["split"], each.facts["protocol"]))
        for each in contests_in(runs_in(scores), runs, earlier)
    ]
    detecting = [each for each in contests if each.task.is_binary]
    first, synthetic = next(iter(contests), None), shown["collect"].summary["synthetic"]

    curves = [figure for each in detecting for figure in precision_recall_figures(each)]
    on_scores = [
        answers.leads_section(contests),
        *_task_sections(scores, earlier, contests, audited),
        Section("Curves", blocks=curves),
        contrasts_section(detecting),
        groups_section(detecting),
        overlap_section(detecting, options.vote),
        cases_section(contests, shown, options.cases),
        transcripts_section(contests, options.cases),
        published_section(contests),
    ]
    commands, files = commands_section(dataset, shown, runs, options.as_words())
    sections = [
        *([methods_section(runs)] if runs else ()),
        # One that has nothing to show may still say how to get it.
        *(section for section in on_scores if section.blocks or (detecting and section.text)),
        _audit_section(audited, first),
        dataset_section(shown),
        skipped_section(shown, dataset.data_dir / "skipped.parquet"),
        *(run_sections(runs, [each.facts["sample"] for each in contests]) if runs else ()),
        commands,
    ]
    if synthetic:
        sections = [replace(section, blocks=_marked(section.blocks)) for section in sections]
    stand_in = any(mark.startswith("stand-in") for each in contests for one in each.entrants for mark in one.name.marks)
    imported = shown["import"].summary if "import" in shown else None
    answered = [
        answers.best_answer(first, contests[1:]),
        answers.lead_answer(first),
        answers.trust_answer(contests, audited, dataset.settings, synthetic, imported),
    ]
    document = Document(
        f"vuleval study: {dataset.name}",
        [_SYNTHETIC] * synthetic + [_STAND_IN] * stand_in + answers.near_perfect_warning(contests),
        coloured(sections),
        _subtitle(shown, runs),
        *explained(first, contests[1:], answered, answers.ranking_figure(first) if first else []),
    )
    return document, files

"""`reproduce`: run a paper's analyses, and judge each of its claims."""

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.api.arguments import CohortSource, load, whole
from uc_bridge.api.compare import RESULTS_FORMAT_VERSION
from uc_bridge.cohort import info
from uc_bridge.datasets.named import COLLECTIONS
from uc_bridge.errors import InputError, UcBridgeError, option, some
from uc_bridge.evaluate import provenance
from uc_bridge.papers.catalogue import Analysis, Paper, analyses, paper_named
from uc_bridge.papers.own_paper import read_paper
from uc_bridge.papers.planning import jobs_that_fit, plan_downloads, time_needed
from uc_bridge.papers.recipe import BaseRecipe, Sheet, remarks
from uc_bridge.papers.report import COLUMNS, FLAGS, Reproduction
from uc_bridge.papers.verdicts import claim_row, most_wanted
from uc_bridge.pp.visits import (
    SHOWS_RESPONSE,
    mixed_columns,
    phases_of,
    visit_columns,
    visit_labels,
)
from uc_bridge.report.page import Picture, journal_style
from uc_bridge.runtime.output import check_folder, sha256

# GO comes with R's packages.
_MSIGDB = [name for name in COLLECTIONS if not name.startswith("go-")]


@shared_parameters
def reproduce(
    paper: str | Path,
    cohorts: Mapping[str, CohortSource] | None = None,
    *,
    download: bool | None = None,
    quick: bool = False,
    cut: Sequence[str] = (),
    only: Sequence[str] = (),
    gene_sets: Sequence[str | Path] = (),
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Reproduction:
    """Run a paper's analyses in its order, and put each claim beside the value obtained.

    Parameters
    ----------
    paper
        `omc`, `logitda`, `primus`, `gsp786`, `risk8`, or the path of a `.toml` file that describes
        another paper.
    cohorts
        A cohort or its path for each role that you have. They are not changed. Where patients have
        samples from several visits, those from before treatment are taken.
    download
        By default, the public cohorts that were not given are downloaded, with the gene sets and
        the protein network that the paper uses. A run that lacks no public cohort stays offline.
        False downloads nothing, and True gets the gene sets and the network in any case.
    quick
        Fewer repeats and shuffles. The report lists what was cut.
    cut
        Of `omc`'s slow learners (`xgb`, `lgbm`), those whose search stops at ten genes. `quick`
        cuts both.
    only
        Run just these analyses, by the names that the report gives them.
    gene_sets
        GMT files or named collections for enrichment, in place of GO.
    {seed}
    jobs
        Processes to use. By default all cores, or as many as the machine's memory can hold.
    progress
        Say on standard error what is downloaded, how long the run will take, and each analysis as
        it starts.
    output
        A folder to write the results to. It is checked before any fitting.
    {overwrite}

    Returns
    -------
    A `Reproduction`, whose `claims` is a DataFrame. No slot is written.

    Examples
    --------
    >>> cohorts = {"imvigor210": ucb.datasets.simulate(60, 50)}
    >>> result = ucb.reproduce("omc", cohorts, only=["patients"], download=False)
    >>> result.claims[["claim", "published", "as_published", "agrees", "papers_input"]]
    """
    entry, steps, recipe_type = _paper(paper)
    cohorts = cohorts or {}
    if set(cohorts) - set(entry.roles):
        raise _wrong_roles(entry, cohorts)
    if unknown := set(only) - {step.id for step in steps}:
        raise InputError(
            f"{entry.name} has no analysis {some(sorted(unknown))}. "
            f"Choose among {', '.join(step.id for step in steps)}."
        )
    if unknown := set(cut) - set(entry.slow):
        choices = ", ".join(entry.slow)
        remedy = f"Choose among {choices}" if choices else f"Leave {option('cut')} out"
        raise InputError(f"{entry.name} has no slow learner {some(sorted(unknown))}. {remedy}.")
    steps = [step for step in steps if not only or step.id in only]
    seed, cut = whole("seed", seed, 0), sorted(set(cut))
    if download is False and (named := [s for s in map(str, gene_sets) if s.casefold() in _MSIGDB]):
        raise InputError(
            f"The gene sets {some(named)} are a download, and {option('download', False)} was "
            f"given. Give their GMT files with {option('gene_sets')}."
        )
    downloads = plan_downloads(
        entry, steps, cohorts, download=download, has_gene_sets=bool(gene_sets)
    )
    if not cohorts and not downloads.roles:
        raise _wrong_roles(entry, cohorts)

    def say(text: str) -> None:
        if progress and text:
            print(text, file=sys.stderr)

    # The user's own files first, so that a mistake in one does not wait for the downloads.
    loaded = {role: load(source, output) for role, source in cohorts.items()}
    expected = {*cohorts, *downloads.roles}
    expected |= {name for name, role in entry.roles.items() if role.default in expected}
    say(downloads.announcement())
    say(time_needed(entry, steps, expected, cut, quick))
    downloads.fetch(say)
    for role, cohort in downloads.cohorts.items():
        if cohort is not downloads.cohorts.get(entry.roles[role].default):
            loaded[role] = load(cohort)
    if not loaded:
        remedy = f"Try again, or give your own files with {option('cohorts', {'ROLE': 'FILE'})}."
        raise UcBridgeError("\n".join(["No cohort could be fetched.", *downloads.failures, remedy]))
    loaded = {role: loaded[role] for role in entry.roles if role in loaded}
    run: dict[str, Any] = {
        "format_version": RESULTS_FORMAT_VERSION,
        "inputs": [provenance.describe_cohort(role, cohort) for role, cohort in loaded.items()],
        "parameters": {
            "paper": entry.name,
            **({"paper_sha256": sha256(Path(paper))} if _is_file(paper) else {}),
            "quick": quick,
            **({"cut": cut} if cut else {}),
            **({"downloaded": sorted(downloads.resources)} if downloads.resources else {}),
            "only": list(only),
            "gene_sets": [sha256(Path(s)) if Path(s).is_file() else str(s) for s in gene_sets],
            "seed": seed,
        },
        "simulated": any(info(cohort).simulated for cohort in loaded.values()),
    }
    if output is not None:
        check_folder(Path(output), run, overwrite=overwrite, names=["claims.tsv"])
    prepared, notes = _prepared(entry, loaded, cohorts)
    jobs = jobs_that_fit(prepared.values()) if jobs is None else jobs
    shortened = entry.slow if quick else cut
    recipe = recipe_type(entry, prepared, quick, seed, jobs, gene_sets, shortened, downloads)
    sheets = []
    for number, step in enumerate(steps, start=1):
        say(f"{number}/{len(steps)} {step.title}")
        with journal_style():
            sheets.append((step, _run(recipe, step)))
    rows = [
        {"analysis": step.id, "simulated": run["simulated"]} | claim_row(claim, sheet, recipe)
        for step, sheet in sheets
        for claim in step.claims
    ]
    run["other_input"] = remarks(*(row["departures"] for row in rows if row["headline"]))
    run["remarks"] = [row["remarks"] for row in rows]
    claims = pd.DataFrame(rows, columns=["analysis", *COLUMNS])
    claims = claims.astype({"headline": bool} | dict.fromkeys(FLAGS, "boolean"))
    run |= {"quick_cuts": list(recipe.cuts.values()), "notes": remarks(downloads.failures, notes)}
    run |= {"most_wanted": most_wanted(sheets, recipe), "versions": provenance.versions(())}
    result = Reproduction(entry, claims, sheets, run)
    if output is not None:
        result.write(output, overwrite=overwrite)
    return result


def _wrong_roles(paper: Paper, given: Mapping[str, CohortSource]) -> InputError:
    return InputError(
        f"{paper.name} takes cohorts in the roles {some(paper.roles, 10)}, and was given "
        f"{some(given) or 'none'}. Give {option('cohorts', {'ROLE': 'FILE'})} "
        "for each that you have."
    )


def _prepared(
    paper: Paper, loaded: Mapping[str, AnnData], given: Mapping[str, CohortSource]
) -> tuple[dict[str, AnnData], list[str]]:
    """The cohorts by role, as the recipe may change them, and notes on what was left out."""
    prepared, notes = {}, []
    for role, cohort in loaded.items():
        kept = _before_treatment(cohort)
        if not kept.all():
            notes.append(f"{role}: the {kept.sum()} samples from before treatment were taken.")
        # Analyses annotate their cohorts, so those that the caller holds are copied.
        needs_copy = cohort is given.get(role) or not kept.all()
        prepared[role] = cohort[kept].copy() if needs_copy else cohort
    for name, part in paper.roles.items():
        if part.default in prepared:
            prepared.setdefault(name, prepared[part.default])
    return prepared, notes


def _is_file(paper: str | Path) -> bool:
    return Path(paper).suffix.lower() == ".toml"


def _paper(paper: str | Path) -> tuple[Paper, list[Analysis], Callable[..., BaseRecipe]]:
    if _is_file(paper):
        return read_paper(Path(paper).expanduser())
    entry = paper_named(str(paper))
    recipe_type = importlib.import_module(f"{__package__}.{entry.name}.recipe").Recipe
    return entry, analyses(entry.name), recipe_type


def _before_treatment(cohort: AnnData) -> pd.Series:
    """Which samples to keep: all, unless patients have samples from several visits."""
    if not (mixed := mixed_columns(cohort, visit_columns(cohort))):
        return pd.Series(True, cohort.obs_names)
    labels = visit_labels(cohort, mixed[0])
    before = (phases_of(labels) == "before").reindex(cohort.obs_names, fill_value=False)
    if not before.any():
        raise InputError(
            f"In cohort '{info(cohort).name}', patients have samples that differ in '{mixed[0]}' "
            f"({some(sorted(set(labels.dropna())))}), and none reads as before treatment. "
            f"{SHOWS_RESPONSE}. Import only the samples from before it."
        )
    return before


def _run(recipe: BaseRecipe, step: Analysis) -> Sheet:
    sheet = Sheet({claim.id: claim.value for claim in step.claims})
    with sheet.attempt(*(claim.id for claim in step.claims)):
        recipe.run(step, sheet)
    if unlisted := {*sheet.obtained, *sheet.not_run} - {claim.id for claim in step.claims}:
        raise LookupError(f"The analysis {step.id} has no claims {some(sorted(unlisted))}.")
    # Drop any figure that stayed empty because its input was missing.
    sheet.blocks = [
        block
        for block in sheet.blocks
        if not isinstance(block, Picture) or any(ax.has_data() for ax in block.figure.axes)
    ]
    return sheet

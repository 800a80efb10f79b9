"""`benchmark`: signatures on every public cohort, beside the published ones."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from string import digits
from typing import Any

from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.api.arguments import CohortSource, check_coverage, load, whole
from uc_bridge.cohort import info, members, outcome
from uc_bridge.datasets.catalogue import Dataset, Treatment, checkpoint_cohorts, find, names
from uc_bridge.datasets.fetching import load_for_pool
from uc_bridge.errors import InputError, UcBridgeError, option, some
from uc_bridge.evaluate import provenance, subgroups
from uc_bridge.evaluate.benchmarking import Benchmarking, BenchmarkTables, Study
from uc_bridge.evaluate.chosen_methods import About, Methods, choose, unused
from uc_bridge.evaluate.fixed_scores import ENDPOINTS
from uc_bridge.evaluate.pooling import NOT_STATED, cancer_of
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.subgroups import Condition
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.signatures import collection_specs
from uc_bridge.pp.origins import (
    NamedOrigin,
    has_fingerprints,
    is_origin,
    letters,
    origin_names,
    public_cohort,
)
from uc_bridge.pp.sample_digests import with_fingerprints
from uc_bridge.pp.specimens import cancer_named
from uc_bridge.report.benchmark import overview, write_report
from uc_bridge.report.benchmark_answer import answer
from uc_bridge.report.page import Answer, Picture, Result
from uc_bridge.runtime.output import check_folder, results_folder, write_table

RESULTS_FORMAT_VERSION = 1
_QUIET_SECONDS = 10
_TABLES = (
    "metrics", "pooled", "pooled_from", "ranking", "differences", "random_genes", "genes",
    "correlations", "cohorts", "shared_patients",
)  # fmt: skip


@dataclass(frozen=True, repr=False)
class Benchmark(Result, BenchmarkTables):
    """The result of `benchmark`: tidy tables, whose columns docs/benchmark.md describes.

    Printing it gives the answer in plain words; a notebook adds the forest plot.
    """

    def _answer(self) -> Answer:
        return answer(self)

    def _overview(self) -> Picture | None:
        return overview(self)

    @shared_parameters
    def write(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the report, tables and figures. None of them has a row for a patient.

        Parameters
        ----------
        {results_folder}

        Returns
        -------
        The path of `report.html`.
        """
        record = {**self.run, "notes": [*self.cautions, *self.notes]}
        with results_folder(Path(folder), record, overwrite=overwrite) as draft:
            for name in _TABLES:
                write_table(getattr(self, name), draft / f"{name}.tsv")
            write_report(self, draft)
        return Path(folder) / "report.html"


@shared_parameters
def benchmark(
    signatures: Methods = None,
    *,
    cancer: str | None = None,
    also: CohortSource | Sequence[CohortSource] | None = None,
    cohorts: str | Sequence[str] | None = None,
    all_treatments: bool = False,
    subset: Condition | None = None,
    all_visits: bool = False,
    about: About = None,
    min_coverage: float = MIN_COVERAGE,
    seed: int = 0,
    progress: bool = True,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Benchmark:
    """Test signatures on the public checkpoint-inhibitor cohorts, beside the published ones.

    Each cohort is downloaded once. The results are pooled for urothelial cancer, for each other
    cancer and for all. No signature is pooled over a cohort that made it, and no patient counts
    twice.

    Parameters
    ----------
    signatures
        Any fixed scores that `compare` takes: a list of genes, weights by gene, `up` and `down`
        lists, a table or file of them, a published signature's name or a saved model. A dict names
        several. With None, the result is the leaderboard of the published signatures.
    cancer
        Use only the public cohorts of this cancer, such as `urothelial` or `melanoma`.
    also
        Your own cohorts, or their `.h5ad` files. They are pooled with the public ones.
    cohorts
        Use only these public cohorts, by their names in `uc-bridge fetch --list`. They are all
        pooled, whatever their treatment. With an empty list, only those in `also` are used.
    all_treatments
        Also pool the cohorts that had CTLA-4 blockade or a combination, such as with chemotherapy.
    subset
        The samples to keep of your own cohorts, as `"visit=pre"`. A condition applies to those
        that have its column.
    {all_visits}
    {about}
    {min_coverage}
    seed
        For the random genes.
    progress
        If it takes long, as the first time does, name each cohort on standard error.
    output
        A folder to write the results to. It is checked before anything is downloaded.
    {overwrite}

    Returns
    -------
    A `Benchmark`, whose `metrics`, `pooled` and `ranking` are DataFrames. No slot is written.

    Examples
    --------
    Without `cohorts=[]`, this would use the public cohorts too.

    >>> own = [ucb.datasets.simulate(80, 200, seed=seed) for seed in (1, 2)]
    >>> result = ucb.benchmark({"mine": {"CXCL9": 1.2, "TGFB1": -0.8}}, also=own, cohorts=[])
    >>> result.pooled.query("method == 'mine'")[["endpoint", "metric", "estimate", "verdict"]]
    """
    check_coverage(min_coverage)
    seed, kept = whole("seed", seed, 0), subgroups.conditions(subset)
    datasets = _datasets(cohorts, cancer)
    sources = [also] if isinstance(also, CohortSource) else list(also or ())
    own = [load(source, output) for source in sources]
    if not (own or datasets):
        raise InputError(f"There is no cohort to test on. Give one with {option('also')}.")
    yours = _fixed_scores(signatures, _with_public_names(about, own), own)
    if any(has_fingerprints(spec.derived_from) for spec in yours):
        own = list(map(with_fingerprints, own))
    taken = {spec.name for spec in yours}
    rivals = [spec for spec in collection_specs() if spec.name not in taken]
    run: dict[str, Any] = {
        "format_version": RESULTS_FORMAT_VERSION,
        "inputs": [provenance.describe_cohort("also", each) for each in own],
        "methods": provenance.describe_methods(yours),
        "parameters": {
            "cohorts": [dataset.name for dataset in datasets],
            "all_treatments": all_treatments or cohorts is not None,
            "subset": kept,
            "all_visits": all_visits,
            "min_coverage": min_coverage,
            "seed": seed,
        },
        "simulated": any(info(each).simulated for each in own),
    }
    if output is not None:
        files = [f"{name}.tsv" for name in _TABLES]
        check_folder(Path(output), run, overwrite=overwrite, names=files)

    work = Benchmarking(yours, rivals, min_coverage)
    own, work.cautions = _screened(own, kept, yours, all_visits=all_visits)
    public = [_public(each, all_treatments, named=cohorts is not None) for each in datasets]
    studies = [*_users(own, public), *public]
    work.judge(studies, _announcer(studies) if progress else lambda _: None)
    if not work.judged:
        raise UcBridgeError(f"No cohort could be read. {next(iter(work.failed.values()))}")
    run |= {"sources": work.sources, "versions": provenance.versions([])}
    result = Benchmark(**vars(work.tables(seed, run)))
    if output is not None:
        result.write(output, overwrite=overwrite)
    return result


def _announcer(studies: Sequence[Study]) -> Callable[[Study], None]:
    due = time.monotonic() + _QUIET_SECONDS

    def announce(study: Study) -> None:
        if time.monotonic() > due:
            place = f"{studies.index(study) + 1} of {len(studies)}"
            print(f"Cohort {place}: {study.title}", file=sys.stderr)

    return announce


def _with_public_names(about: About, own: Sequence[AnnData]) -> About:
    """Any name that `fetch` takes for a public cohort also says that a signature was made on it."""
    found = {signature: dict(facts) for signature, facts in (about or {}).items()}
    for signature, facts in found.items():
        for name in origin_names(facts.get("derived_from")):
            is_known = public_cohort(name) or any(is_origin(c, NamedOrigin(name)) for c in own)
            if not is_known and (public := _public_name(name, signature)):
                facts["derived_from"] += f", {public}"
    return found


def _public_name(name: str, signature: str) -> str | None:
    """None for a cohort that is not public. A name that only resembles a public one is refused."""
    stem = Path(name).name.removesuffix(".h5ad")
    with suppress(InputError):
        return find(stem).public_name
    # An author's name, or a cohort's name without its number.
    word = letters(stem).rstrip(digits)
    similar = [
        each.public_name
        for each in map(find, names())
        if word
        and word in (letters(each.name).rstrip(digits), letters(each.study.split(" et al")[0]))
        if each.public_name
    ]
    if not similar:
        return None
    raise InputError(
        f"'{name}' is not the name of a cohort here, but resembles {some(dict.fromkeys(similar))}. "
        f"If {signature} was made there, give "
        f"{option('about', {signature: {'derived_from': similar[0]}})}. If it was made on none of "
        "these cohorts, leave its origin out."
    )


def _fixed_scores(signatures: Methods, about: About, own: Sequence[AnnData]) -> list[MethodSpec]:
    if signatures is None and not about:
        return []
    measured = {gene for cohort in own for gene in cohort.var_names}
    specs = choose([] if signatures is None else signatures, "response", None, about, measured)
    if learners := [spec.name for spec in specs if spec.learns == "outcomes" or spec.transductive]:
        raise InputError(
            f"A benchmark tests fixed scores, and {some(learners)} must first be trained. Train it "
            "on your own cohort with `train`, and give the saved model here."
        )
    return specs


def _datasets(cohorts: str | Sequence[str] | None, cancer: str | None) -> list[Dataset]:
    """The public cohorts to use."""
    usable = {each.name: each for each in checkpoint_cohorts() if each.has_expression}
    chosen = list(usable.values())
    if cohorts is not None:
        words = cohorts.split(",") if isinstance(cohorts, str) else cohorts
        asked = dict.fromkeys(find(word.strip()).name for word in words if word.strip())
        if others := [name for name in asked if name not in usable]:
            raise InputError(
                f"{some(others)} has no expression of patients on a checkpoint inhibitor. Choose "
                f"from {', '.join(usable)}."
            )
        chosen = [usable[name] for name in asked]
    if cancer is None:
        return chosen
    if of_cancer := [each for each in chosen if each.cancer == cancer_named(cancer)]:
        return of_cancer
    known = ", ".join(dict.fromkeys(filter(None, (each.cancer for each in chosen)))) or "none"
    raise InputError(
        f"None of the public cohorts is of '{cancer}'. Their cancers are: {known}. Choose one of "
        f"those, or leave {option('cancer')} out."
    )


def _public(dataset: Dataset, all_treatments: bool, *, named: bool) -> Study:
    is_asked_for = named or (all_treatments and dataset.treatment != Treatment.PD1)
    return Study(
        dataset.name,
        dataset.title,
        dataset.cancer or NOT_STATED,
        _load_public,
        left_out="" if is_asked_for else dataset.left_out,
        may_share_with=dataset.shares_patients_with,
        facts={
            "treatment": str(dataset.treatment),
            "response": dataset.response,
            "citation": dataset.citation,
            "terms": dataset.terms,
        },
    )


def _load_public(study: Study) -> tuple[Study, AnnData]:
    with warnings.catch_warnings():
        # The answer itself names the cohorts that stood in.
        warnings.simplefilter("ignore", UserWarning)
        cohort = load_for_pool(find(study.label))
    if (read := find(info(cohort).name)).name == study.label:
        return study, cohort
    facts = {**study.facts, "terms": read.terms}
    changed = replace(study, label=read.name, title=read.title, facts=facts)
    return replace(changed, stands_in_for=study.label), cohort


def _screened(
    own: Sequence[AnnData],
    kept: dict[str, list[str]],
    specs: Sequence[MethodSpec],
    *,
    all_visits: bool,
) -> tuple[list[AnnData], list[str]]:
    """The user's cohorts after the subset and `compare`'s checks, and the notes of those."""
    if unknown := [column for column in kept if not any(column in each.obs for each in own)]:
        raise InputError(
            f"{option('subset')} is for your own cohorts, and none that was given with "
            f"{option('also')} has the column {some(unknown)}."
        )
    parts, notes = [], []
    for cohort in own:
        name = info(cohort).name
        if members(cohort).nunique() > 1:
            raise InputError(
                f"Cohort '{name}' is a merge, and patients are only compared within one study. "
                f"Give each of its cohorts with {option('also')}."
            )
        if not any(outcome(cohort, endpoint).known.any() for endpoint in ENDPOINTS):
            raise InputError(
                f"Cohort '{name}' has neither response nor survival. Import it with its clinical "
                f"table and {option('mapping', {'recist': 'COLUMN'})}."
            )
        wanted = {column: values for column, values in kept.items() if column in cohort.obs}
        (part,), found = screen([cohort], wanted, [s.needs for s in specs], all_visits=all_visits)
        parts.append(part)
        notes += found
    return parts, notes


def _users(own: Sequence[AnnData], public: Sequence[Study]) -> Iterator[Study]:
    labels, titles = {each.label for each in public}, {each.title for each in public}
    for cohort in own:
        record = info(cohort)
        labels.add(label := unused(record.name, labels))
        titles.add(title := unused(f"{record.title} (yours)", titles))
        yield Study(label, title, cancer_of(cohort), partial(_loaded, cohort), is_users=True)


def _loaded(cohort: AnnData, study: Study) -> tuple[Study, AnnData]:
    return study, cohort

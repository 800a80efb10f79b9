"""What a run downloads, how long it will take, and how many processes fit in memory."""

import os
import tomllib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.datasets.catalogue import find
from uc_bridge.errors import UcBridgeError, option
from uc_bridge.papers.catalogue import Analysis, Paper, Role, analyses
from uc_bridge.report.wording import listed
from uc_bridge.runtime.executor import job_count

# Measured on whole transcriptomes of 350 to 400 patients: a worker with its R, and the run itself.
_GB_PER_JOB, _GB_BESIDES = 2.5, 7.5
_LARGE_VALUES = 5_000_000
STRING = "string"
_RESOURCE_TITLES = {
    STRING: "STRING's protein network",
    "reactome": "Reactome's gene sets",
    "kegg": "KEGG's gene sets",
    "wikipathways": "WikiPathways' gene sets",
}


@dataclass
class Downloads:
    """The public cohorts, gene sets and networks that a run is to fetch, and then those it got."""

    roles: dict[str, Role] = field(default_factory=dict)
    resource_names: Sequence[str] = ()
    cohorts: dict[str, AnnData] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    """A sentence for each source that failed, or lacked the genes that it was wanted for."""
    not_public: set[str] = field(default_factory=set)
    """The roles whose public sources all came, and all lack the paper's genes."""

    def announcement(self) -> str:
        titles = [find(role.datasets[0]).title for role in self.roles.values()]
        titles += [_RESOURCE_TITLES[name] for name in self.resource_names]
        if not titles:
            return ""
        return (
            f"Downloading {listed(list(dict.fromkeys(titles)))}, unless already in the cache. "
            f"To go without them, pass {option('download', False)}."
        )

    def fetch(self, say: Callable[[str], None]) -> None:
        """Get what can be got. A source that fails is named, and the others go on."""
        fetched: dict[str, AnnData | None] = {}

        def attempt(title: str, get: Callable[[str], Any], name: str) -> Any:
            say(f"Fetching {title}")
            try:
                return get(name)
            except UcBridgeError as error:
                self.failures.append(f"{title} could not be fetched. {error}")
                say(self.failures[-1])
                return None

        for name, role in self.roles.items():
            for dataset in map(find, role.datasets):
                if dataset.name not in fetched:
                    fetched[dataset.name] = attempt(dataset.title, ucb.datasets.fetch, dataset.name)
                if (cohort := fetched[dataset.name]) is None:
                    continue
                self.cohorts[name] = cohort
                if not absent_genes(cohort, role):
                    if dataset.name != find(role.datasets[0]).name:
                        self.failures.append(f"{dataset.title} was used in its place.")
                    break
                self.failures.append(f"{dataset.title} lacks {listed(absent_genes(cohort, role))}.")
            else:
                if all(fetched[find(each).name] is not None for each in role.datasets):
                    self.not_public.add(name)
        for name in self.resource_names:
            if (resource := attempt(_RESOURCE_TITLES[name], _resource, name)) is not None:
                self.resources[name] = resource


def _resource(name: str) -> Any:
    return ucb.io.download_string() if name == STRING else ucb.datasets.gene_sets(name)


def absent_genes(cohort: AnnData, role: Role) -> list[str]:
    found = ucb.genes.match_genes(role.genes, cohort.var_names)
    return [gene for gene in role.genes if gene not in found]


def plan_downloads(
    paper: Paper,
    steps: Sequence[Analysis],
    given: Collection[str],
    *,
    download: bool | None,
    has_gene_sets: bool,
) -> Downloads:
    """By default a run goes online only if it lacks a public cohort."""
    if download is False:
        return Downloads()
    read = {name for step in steps for name in step.all_roles}
    read |= {other for name in read for other in paper.roles[name].filtered_by}
    # The clinical table fills in what the trial's other sources lack.
    read |= {name for name, role in paper.roles.items() if role.default in read}
    roles = {
        name: role
        for name, role in paper.roles.items()
        if name in read and role.datasets and name not in given and role.default not in given
    }
    if not (roles or download):
        return Downloads()
    names = dict.fromkeys(name for step in steps for name in step.downloads)
    return Downloads(roles, [name for name in names if name == STRING or not has_gene_sets])


def jobs_that_fit(cohorts: Iterable[AnnData]) -> int:
    """All cores, unless the cohorts are so large that the machine's memory would not hold them."""
    is_small = all(cohort.n_obs * cohort.n_vars < _LARGE_VALUES for cohort in cohorts)
    if is_small or not hasattr(os, "sysconf"):  # Windows has none.
        return job_count(None)
    spare = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9 - _GB_BESIDES
    return max(1, min(job_count(None), int(spare / _GB_PER_JOB)))


def time_needed(
    paper: Paper, steps: Sequence[Analysis], roles: Collection[str], cut: Sequence[str], quick: bool
) -> str:
    """A sentence on how long these analyses take, from `benchmarks/rehearsal.py`'s timings."""
    text = files(__package__).joinpath("timings.toml").read_text(encoding="utf-8")
    if (measured := tomllib.loads(text).get(paper.name)) is None:
        return ""

    def can_run(step: Analysis) -> bool:
        needs = [claim.roles for claim in step.claims] or [list(step.roles)]
        return any(all(name in roles for name in own) for own in needs)

    is_part = len(steps) < len(analyses(paper.name))
    steps = [step for step in steps if can_run(step)]
    quick_seconds = sum(measured[step.id] for step in steps)
    basis = "on simulated cohorts of the paper's size"
    rest = "It leaves out downloading. More cores, smaller cohorts and cached fits shorten it."
    if is_part:
        rest += " It may be longer, as these analyses share fits with those that are left out."
    if quick:
        return (
            f"This should take about {_duration(quick_seconds)} on one core, as measured {basis}. "
            f"{rest}"
        )
    seconds = sum(measured[step.id] * step.repeats for step in steps)
    seconds += sum(
        count * measured[f"search_{learner}"]
        for step in steps
        for learner, count in step.searches.items()
        if learner not in cut
    )
    whole, short = _duration(seconds), _duration(quick_seconds)
    otherwise = f", or {short} with {option('quick', True)}" if short != whole else ""
    return (
        f"This should take about {whole} on one core{otherwise}. A quick run was timed {basis}, "
        f"and the whole one is scaled from it by its number of fits. {rest}"
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.0f} hours"

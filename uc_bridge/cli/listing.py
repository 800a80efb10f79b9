"""The commands `methods` and `signatures`, which list what is built in."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from uc_bridge.cli.options import wrapped
from uc_bridge.errors import InputError

if TYPE_CHECKING:
    from uc_bridge.genes.signatures import Signature
    from uc_bridge.models.registry import MethodSpec

_WIDTH = 100


def methods() -> None:
    """List the built-in methods: markers, signatures and models."""
    from uc_bridge.genes import signatures as published
    from uc_bridge.models.registry import listed

    specs = listed()
    stand_ins = {spec.fallback for spec in specs.values()}
    usual = [spec for spec in specs.values() if spec.default]
    others = [spec for spec in specs.values() if not spec.default]
    collection = (
        f"All {len(published.signatures())} published gene signatures, those above included. "
        "`uc-bridge signatures` lists them, and each can be named by itself."
    )
    sections = {
        "By default: markers and published scores, which learn nothing from your outcomes": {
            spec.name: _about(spec) for spec in usual if spec.learns != "outcomes"
        },
        "By default: models, which are fitted to your patients and judged by cross-validation": {
            spec.name: _about(spec) for spec in usual if spec.learns == "outcomes"
        },
        "Only when you name them": {published.COLLECTION: collection}
        | {spec.name: _about(spec) for spec in others if spec.name not in stand_ins},
        "Stand-ins, which run when a cohort lacks what the full method needs": {
            spec.name: spec.title for spec in others if spec.name in stand_ins
        },
    }
    typer.echo(
        "`uc-bridge compare` runs the default methods. To choose, give names from this list:\n"
        "  --methods tmb,pdl1,ifny      --methods default,omc-xgb      --methods tmb,signatures"
    )
    indent = max(map(len, specs)) + 2
    for heading, entries in sections.items():
        typer.echo(f"\n{heading}\n\n{_columns(entries, indent)}")
    typer.echo(
        "\nA method predicts response and survival, and takes seconds at most, unless its line says"
        "\notherwise. Times are for 300 patients and 2,000 genes."
    )
    for spec in specs.values():
        if spec.unsavable:
            typer.echo(f"{spec.name} cannot be saved: {spec.unsavable}.")


def _about(spec: "MethodSpec") -> str:
    sentences = [spec.summary]
    if "response" not in spec.endpoints:
        sentences.append("Survival only")
    elif len(spec.endpoints) == 1:
        sentences.append("Response only")
    if spec.cost in ("minutes", "hours"):
        sentences.append(f"Takes {spec.cost}")
    return ". ".join(sentences) + "."


def signatures(
    name: Annotated[
        str | None, Argument(help="Show this one in full, with its genes and sources.")
    ] = None,
) -> None:
    """List the published gene signatures, or show one."""
    from uc_bridge.genes import signatures as published

    if name is not None:
        known = published.with_variants()
        if name.lower() not in known:
            raise InputError(
                f"Unknown signature '{name}'.{published.did_you_mean(name, known)} "
                "`uc-bridge signatures` lists them all."
            )
        typer.echo(_in_full(known[name.lower()]))
        return
    collection = published.signatures()
    indent = max(map(len, collection)) + 2
    for meaning in ("response", "resistance"):
        entries = {
            each.name: each.title
            for each in sorted(collection.values(), key=lambda each: each.name)
            if each.high_means == meaning
        }
        typer.echo(f"A high score predicts {meaning}\n\n{_columns(entries, indent)}\n")
    typer.echo(
        wrapped(
            "`uc-bridge signatures NAME` shows a signature's genes, formula and sources. Give any "
            f"name to --methods, or `--methods {published.COLLECTION}` for all {len(collection)}."
        )
    )


def _in_full(signature: "Signature") -> str:
    from uc_bridge.pp.origins import origin_in_words, origin_names

    origin = "; ".join(map(origin_in_words, origin_names(signature.derived_from)))
    facts = {
        "Measures": signature.summary,
        "High means": signature.high_means,
        "Reference": signature.reference,
        "Formula": signature.formula_in_words,
        "Differences": signature.difference or "None: this is the authors' formula.",
        "Derived from": origin or "None of the public cohorts that uc_bridge knows",
        "Checked against": signature.checked_against,
    }
    if signature.pairs:
        facts["Pairs"] = " ".join(map(">".join, signature.pairs))
    lists = []
    for part in signature.lists:
        genes = part.genes
        if part.weights:
            genes = tuple(f"{g}={w:g}" for g, w in zip(genes, part.weights, strict=True))
        role = f", times {part.coefficient:.3g}" if part.coefficient not in (0, 1) else ""
        lists.append(wrapped(f"{part.name} ({_genes(len(genes))}{role})\n{' '.join(genes)}"))
    return "\n\n".join([signature.title, _columns(facts, max(map(len, facts)) + 2), *lists])


def _genes(count: int) -> str:
    return "1 gene" if count == 1 else f"{count:,} genes"


def _columns(entries: Mapping[str, str], indent: int) -> str:
    return "\n".join(
        textwrap.fill(
            text,
            _WIDTH,
            initial_indent=name.ljust(indent),
            subsequent_indent=" " * indent,
            break_on_hyphens=False,
        )
        for name, text in entries.items()
    )


COMMANDS = {"methods": methods, "signatures": signatures}

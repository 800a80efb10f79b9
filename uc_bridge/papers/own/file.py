"""The file in which a reader describes a paper. It is data: nothing in it is run or opened."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from uc_bridge.errors import InputError, some
from uc_bridge.genes.signatures import Signature
from uc_bridge.io.extras.own_signatures import own_signatures
from uc_bridge.models.registry import get

Genes = Annotated[list[str], Field(min_length=1)]
RoleName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$")]
_FORMS = [{"weights"}, {"genes"}, {"up"}, {"down"}, {"up", "down"}]
_PLAINER = {
    "extra_forbidden": "no such key; check its spelling, and which [table] it stands under",
    "missing": "this key is required",
    "string_pattern_mismatch": "a role's name is lower-case letters, digits, - and _",
    "model_type": "this must be a table of keys",
    "list_type": 'give a list, as ["A", "B"]; each claim starts with [[claims]]',
}
_SYNTAX = (
    "Put text in straight quotes, write numbers as 0.68 or -0.8, and keep { } on one line, or list "
    "the weights under [signature.weights]."
)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class RoleEntry(_Table):
    what: str
    patients: int = Field(0, gt=0)
    source: str = ""


class SignatureEntry(_Table):
    weights: dict[str, float] | None = None
    genes: Genes | None = None
    up: Genes | None = None
    down: Genes | None = None
    # No default: a risk score read as a response score would give 1 - AUC.
    high_means: Literal["response", "resistance", "risk"]
    unit: str | None = None
    cut_off: float | None = None

    def forms(self) -> dict[str, Any]:
        return self.model_dump(include=set().union(*_FORMS), exclude_none=True)

    def build(self) -> Signature:
        meaning = "response" if self.high_means == "response" else "resistance"
        about = {"signature": {"high_means": meaning, "unit": self.unit}}
        return own_signatures(self.forms(), "signature", about)[0]


class ClaimEntry(_Table):
    role: str
    metric: Literal["auc", "accuracy", "hazard_ratio", "c_index"]
    value: float = Field(gt=0)
    endpoint: Literal["response", "os", "pfs", "dss"] | None = None
    cross_validated: bool = False
    headline: bool = False
    what: str = ""
    place: str = ""

    @property
    def is_of_survival(self) -> bool:
        return self.metric in ("hazard_ratio", "c_index")

    @property
    def outcome(self) -> str:
        return self.endpoint or ("os" if self.is_of_survival else "response")


class PaperFile(_Table):
    title: str
    reference: str = ""
    trained_on: str | None = None
    method: str | None = None
    signature: SignatureEntry | None = None
    roles: dict[RoleName, RoleEntry] = Field(min_length=1)
    claims: list[ClaimEntry] = Field(min_length=1)


def read_file(path: Path) -> PaperFile:
    try:
        found = PaperFile.model_validate(tomllib.loads(text := path.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its name.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not in UTF-8. Save it again with that encoding.") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
        raise InputError(f"{path} is not TOML: {error}, in `{line}`. {_SYNTAX}") from error
    except ValidationError as error:
        mistakes = [(_key(e["loc"]), _PLAINER.get(e["type"], e["msg"])) for e in error.errors()]
    else:
        if not (mistakes := [*_predictor_mistakes(found), *_claim_mistakes(found)]):
            return found
    lines = (f"  {key}: {why.rstrip('.')}." for key, why in mistakes)
    raise InputError("\n".join([f"Correct these keys of {path}:", *lines]))


def _key(place: tuple[int | str, ...]) -> str:
    """As in `claims[2].value`, counting from 1."""
    parts = (f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in place if p != "[key]")
    return "".join(parts).removeprefix(".")


def _predictor_mistakes(paper: PaperFile) -> Iterator[tuple[str, str]]:
    if paper.trained_on not in (None, *paper.roles):
        yield "trained_on", f"'{paper.trained_on}' is not among the roles, {some(paper.roles)}"
    if (paper.method is None) == (paper.signature is None):
        yield "method", "give either this key or a [signature] table"
    if paper.method is not None:
        try:
            learns = get(paper.method).estimator.learns
        except InputError as error:
            yield "method", str(error)
        else:
            if learns == "outcomes" and paper.trained_on is None:
                yield "trained_on", f"name the role on which '{paper.method}' is fitted"
    if (signature := paper.signature) is None:
        return
    if set(signature.forms()) not in _FORMS:
        yield "signature", "give one of weights, genes, or up and down"
        return
    for key, built in (
        ("signature", signature.model_copy(update={"unit": None})),
        ("signature.unit", signature),
    ):
        try:
            built.build()
        except InputError as error:
            yield key, str(error)
            break
    has_intercept = any("intercept" in gene.lower() for gene in signature.weights or ())
    if has_intercept and signature.cut_off is not None:
        yield "signature.weights", "take the intercept out, and subtract it from cut_off"


def _claim_mistakes(paper: PaperFile) -> Iterator[tuple[str, str]]:
    for number, claim in enumerate(paper.claims, start=1):
        key = f"claims[{number}]"
        if claim.role not in paper.roles:
            yield f"{key}.role", f"'{claim.role}' is not among the roles, {some(paper.roles)}"
        if claim.metric != "hazard_ratio" and claim.value > 1:
            yield f"{key}.value", "give a share from 0 to 1, such as 0.75 for 75%"
        if claim.is_of_survival == (claim.outcome == "response"):
            wanted = "os, pfs or dss" if claim.is_of_survival else "response"
            yield f"{key}.endpoint", f"{claim.metric} is for {wanted}"
        if claim.cross_validated and (paper.method is None or claim.role != paper.trained_on):
            yield f"{key}.cross_validated", "only a method is, in the role that trained_on names"

"""Each piece of advice is taken out of its message and followed, in Python and as flags."""

import ast
import re
import shlex
from dataclasses import dataclass, field

import pandas as pd
import pytest

from tests.io.clinical.tables import MONTH, listed, log_of
from uc_bridge import cli
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import load_cohort, read_cohort

_KEYWORD = r"(?:mapping|recode)=\{(?:[^{}]|\{[^{}]*\})*\}|date_order='\w+'"
_FLAG = r"--(?:map|recode|date-order) (?:'[^']*'|\S*[^\s.,;?])"


@dataclass
class Case:
    columns: dict
    sentence: str
    """Words from the sentence whose advice is true of this table."""
    expected: dict
    mapping: dict = field(default_factory=dict)
    recode: dict = field(default_factory=dict)
    blanks: tuple = ()
    """What the user writes for each COLUMN or NEW."""


def months(*days):
    return pytest.approx([day / MONTH for day in days])


CODED = {"os_months": [3, 9, 20], "os_event": [2, 1, 1]}
BENEFIT = {"DURABLE_CLINICAL_BENEFIT": ["YES", "NO", "NE"]}
RIVALS = {"BOR": ["SD", "PD", "PR"], "Response": ["R", "NR", "R"]}
SPLIT = {"os_event": [1, 1, 0, 0], "t": [40, 90, None, None], "u": [None, None, 70, 80]}
DATES = {
    "start date": ["01/02/2020", "03/04/2020"],
    "death date": ["01/03/2020", None],
    "last seen": [None, "03/05/2020"],
}
ISO = {"Diagnosis date": ["2020-01-01"] * 2, "os_event": [1, 0]}
ENDS = ["2020-01-31", "2020-03-01"]
CASES = {
    "2 is death": Case(CODED, "'2' means an event", {"os_event": [1, 0, 0]}),
    "1 is death": Case(CODED, "'1' means an event", {"os_event": [0, 1, 1]}),
    "half a recoding": Case(
        CODED, "'2' means", {"os_event": [1, 0, 0]}, recode={"os_event": {"2": "1"}}
    ),
    "half a swap": Case(
        {"responder": [1, 0]}, "'0' means", {"responder": [0, 1]}, recode={"responder": {"1": "0"}}
    ),
    "1 and 2 as censoring": Case(
        {"c": [2, 1]}, "'2' means an event", {"os_event": [1, 0]}, {"os_censored": "c"}
    ),
    "three codes": Case(
        {"os_event": [1, 2, 3]}, "each code", {"os_event": [0, 1, 0]}, blanks=("0", "1", "0")
    ),
    "unread 1 and 2": Case({"vital_status": [2, 1]}, "'2' means", {"os_event": [1, 0]}),
    "unread 1 and 0": Case({"vital_status": [1, 0]}, "1 for a censored", {"os_event": [0, 1]}),
    "two words": Case({"pfs_status": ["worse", "same"]}, "'worse' means", {"pfs_event": [1, 0]}),
    "sex": Case({"sex": [1, 2]}, "'1' means male", {"sex": ["M", "F"]}),
    "ecog from 1": Case({"ecog": [1, 5]}, "each code", {"ecog": [0, 4]}, blanks=("0", "4")),
    "benefit": Case(BENEFIT, "If so", {"responder": [True, False, None]}),
    "benefit as recist": Case(
        BENEFIT, "If it holds", {"responder": [True, False, None]}, {"recist": next(iter(BENEFIT))}
    ),
    "by recist": Case(RIVALS, "go by 'BOR'", {"responder": [False, False, True]}),
    "by the other": Case(RIVALS, "go by 'Response'", {"responder": [True, False, True]}),
    "pcr": Case({"recist": ["PR", "SD"], "pCR": [0, 1]}, "instead", {"responder": [False, True]}),
    "no response": Case({"response": ["PD", "mixed"]}, "go without", {"responder": None}),
    "mixed": Case({"BOR": ["PD", "mixed"]}, "say what", {"recist": ["PD", "SD"]}, blanks=("SD",)),
    "non-responder": Case(
        {"non_responder": ["Yes", "no"]},
        "Give",
        {"responder": [0, 1]},
        {"responder": "non_responder"},
    ),
    "alive": Case({"alive": [1, 0]}, "Give", {"os_event": [0, 1]}, {"os_event": "alive"}),
    "range of stages": Case({"stage": ["I-II", "IV"]}, "as missing", {"stage": [None, 4]}),
    "percent": Case({"IC score": [0, 30]}, "percentages", {"pdl1_ic": [0, 3]}),
    "bare PD-L1": Case({"PD-L1": [0, 3]}, "TC0 to TC3", {"pdl1_tc": [0, 3]}),
    "days": Case({"t": [30, 900]}, "are days", {"os_months": months(30, 900)}, {"os_months": "t"}),
    "no unit": Case({"OS.time": [30, 900]}, "for days", {"os_months": months(30, 900)}),
    "pfs in days": Case(
        {"os_months": [3, 9], "pfs_months": [60, 200]},
        "is in days",
        {"pfs_months": months(60, 200)},
    ),
    "os in years": Case(
        {"os_months": [1, 2], "pfs_months": [9, 20]}, "is in years", {"os_months": [12, 24]}
    ),
    "dss turned": Case(
        {"os_event": [0, 1], "dss_event": [1, 0]}, "in 'dss_event'", {"dss_event": [0, 1]}
    ),
    "the dead alone": Case(
        SPLIT, "has them", {"os_months": months(40, 90, 70, 80)}, {"os_days": "t"}, blanks=("u",)
    ),
    "the living alone": Case(
        SPLIT, "has them", {"os_months": months(40, 90, 70, 80)}, {"os_days": "u"}, blanks=("t",)
    ),
    "misspelt": Case({"futime": [30]}, "mean", {"os_months": months(30)}, {"os_days": "futim"}),
    "day first": Case(DATES, "for day, month", {"os_months": months(29, 30)}),
    "month first": Case(DATES, "for month, day", {"os_months": months(1, 1)}),
    "no start": Case(ISO | {"OS date": ENDS}, "Name it with", {"os_months": months(30, 60)}),
    "dates as times": Case(
        ISO | {"os_days": ENDS},
        "For dates",
        {"os_months": months(30, 60)},
        blanks=("Diagnosis date",),
    ),
    "count": Case({"TMB": [40, 200]}, "if it is a count", {"unit": "count"}),
    "no count": Case({"mutation count": [4.5, 2]}, "per megabase", {"unit": "per-mb"}),
    "codes for TMB": Case({"TMB (mut/Mb)": [0, 1, 1]}, "go without", {"tmb": None}),
    "visits": Case(
        {"w": ["T0", "T1"]},
        "each means",
        {"visit": ["before", "during"]},
        {"visit": "w"},
        blanks=("before", "during"),
    ),
}


def advised(message, case, pattern):
    """The options that the case's sentence says to give, and those that they replace."""
    sentences = re.split(r"(?<=[.;?])\s+(?=[A-Z']|or )", message)
    sentence = next(s for s in sentences if case.sentence in s and re.search(pattern, s))
    blanks = iter(case.blanks)
    given, replaced = [], []
    for instead, text in re.findall(rf"(in place of )?({pattern})", sentence):
        if text.startswith("--"):
            text = shlex.join(
                re.sub("COLUMN|NEW", lambda _: next(blanks), w) for w in shlex.split(text)
            )
        else:
            text = re.sub("COLUMN|NEW", lambda _: next(blanks), text)
        (replaced if instead else given).append(text)
    return given, replaced


def found_in(cohort, case):
    found = {name: listed(cohort.obs[name]) for name in case.expected if name in cohort.obs}
    found["unit"] = info(cohort).field_units.get("tmb")
    return {name: found.get(name) for name in case.expected}


def table_of(case):
    table = pd.DataFrame(case.columns)
    return table.assign(sample=[f"s{row}" for row in table.index])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_advice_in_python(case):
    options = {"mapping": dict(case.mapping), "recode": dict(case.recode)}
    try:
        message = log_of(read_cohort(clinical=table_of(case), **options))
    except InputError as error:
        message = str(error)
    assert "--" not in message
    given, replaced = advised(message, case, _KEYWORD)
    for text in replaced:
        for name in ast.literal_eval(text.partition("=")[2]):
            del options["mapping"][name]
    for keyword, _, text in (text.partition("=") for text in given):
        value = ast.literal_eval(text)
        options[keyword] = options[keyword] | value if isinstance(value, dict) else value
    assert found_in(read_cohort(clinical=table_of(case), **options), case) == case.expected


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_advice_on_the_command_line(case, tmp_path, monkeypatch, capsys):
    def run(flags, output):
        with pytest.raises(SystemExit) as ended:
            cli.main(["import", "--clinical", "c.csv", "-o", output, *shlex.split(" ".join(flags))])
        return ended.value.code, "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    table_of(case).to_csv("c.csv", index=False)
    flags = [f"--map {name}={column}" for name, column in case.mapping.items()]
    flags += [f"--recode {n}:{a}={b}" for n, to in case.recode.items() for a, b in to.items()]
    given, replaced = advised(run(flags, "first.h5ad")[1], case, _FLAG)
    code, said = run([flag for flag in flags if flag not in replaced] + given, "second.h5ad")
    assert code == 0, said
    assert found_in(load_cohort("second.h5ad"), case) == case.expected


@pytest.mark.parametrize(
    ("cells", "recode", "expected"),
    [
        ([1, 2], {"2": 0}, [1, 0]),
        ([0, 1, 2], {"2": 1}, [0, 1, 1]),
        ([0, 1, 9], {"9": None}, [0, 1, None]),
        (["Dead", "gone"], {"gone": 1}, [1, 1]),
        ([1, 2, 3], {"2": 1, "3": 0}, None),
        ([1, 2], {"2": None}, None),
        (["Y", "N"], {"N": 1}, None),
    ],
)
def test_a_recoding_may_leave_out_only_the_codes_that_it_does_not_put_in_doubt(
    cells, recode, expected
):
    options = {
        "clinical": table_of(Case({"os_event": cells}, "", {})),
        "recode": {"os_event": recode},
    }
    if expected is None:
        with pytest.raises(InputError, match="partly recoded"):
            read_cohort(**options)
    else:
        assert listed(read_cohort(**options).obs["os_event"]) == expected

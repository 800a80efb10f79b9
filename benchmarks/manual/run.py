"""Print the manual's measured figures that no other benchmark gives. Usage: run.py DATA [PAGE...]

Run it in the folder in which run.sh has run the part `cohorts`. Each PAGE is one of `PAGES`, and
has a module here whose `figures` yields a name and a value for each figure.
"""

import sys
from importlib import import_module
from pathlib import Path

import uc_bridge as ucb

PAGES = (
    "differential",
    "enrichment",
    "formats",
    "genes",
    "integrated",
    "microenvironment",
    "mutations",
    "omc",
    "primus",
    "risk-signature",
    "saved-models",
    "several-cohorts",
    "survival",
)


def main(data: str, *pages: str) -> None:
    # The tests' readers of the reference files are used here too.
    sys.path.append(str(Path(__file__).resolve().parents[2]))
    with ucb.running(cache=False):
        for page in pages or PAGES:
            for name, value in import_module(page.replace("-", "_")).figures(Path(data).resolve()):
                print(f"{page}.md: {name}: {value}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(PAGES):
        sys.exit(f"Usage: run.py DATA [PAGE...], with pages among {', '.join(PAGES)}")
    main(*sys.argv[1:])

"""Print the manual's measured figures that no other benchmark gives. Usage: run.py DATA [TOPIC...]

Run it in the folder in which run.sh has run the part `cohorts`. Each TOPIC is one of `TOPICS`, and
has a module here whose `figures` yields a name and a value for each figure.
"""

import sys
from importlib import import_module
from pathlib import Path

import uc_bridge as ucb

TOPICS = (
    "genes",
    "microenvironment",
    "primus",
    "risk-signature",
    "several-cohorts",
    "survival",
)


def main(data: str, *topics: str) -> None:
    # The tests' readers of the reference files are used here too.
    sys.path.append(str(Path(__file__).resolve().parents[2]))
    with ucb.running(cache=False):
        for topic in topics or TOPICS:
            for name, value in import_module(topic.replace("-", "_")).figures(Path(data).resolve()):
                print(f"{topic}: {name}: {value}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(TOPICS):
        sys.exit(f"Usage: run.py DATA [TOPIC...], with topics among {', '.join(TOPICS)}")
    main(*sys.argv[1:])

"""What a run was given, and which software made its numbers."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from uc_bridge.report.page import Section, Table, Text


def software_and_inputs(run: Mapping[str, Any]) -> Section:
    software = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    inputs = pd.DataFrame(run["inputs"])[["role", "name", "sha256"]]
    return Section(
        "Versions",
        [
            Text(f"{software}. Seed {run['parameters']['seed']}. run.json has the rest."),
            Table(inputs.set_axis(["Input", "Name", "SHA-256 of its content"], axis=1)),
        ],
        "software, and checksums of the inputs",
    )

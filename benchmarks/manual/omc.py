"""How long OMC's trees take to compile."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import Figures

FIT = "import uc_bridge as ucb; ucb.models.OMC('cart').fit(ucb.datasets.simulate(40, 100))"


def figures(data: Path) -> Figures:
    seconds = []
    with TemporaryDirectory() as empty:
        for _ in range(2):
            start = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": empty}
            subprocess.run([sys.executable, "-c", FIT], env=environment, check=True)
            seconds.append(time.perf_counter() - start)
    yield "compiling the trees (a first fit less a second)", f"{seconds[0] - seconds[1]:.1f} s"

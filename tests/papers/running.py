from functools import partial

import uc_bridge as ucb

offline = partial(ucb.reproduce, download=False)


def by_id(result):
    """The claims, indexed as `analysis.claim`."""
    return result.claims.set_axis(result.claims["analysis"] + "." + result.claims["id"])

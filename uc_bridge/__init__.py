"""Predict and compare response to anti-PD-L1 therapy in urothelial cancer."""

from typing import Any

import lazy_loader

__version__ = "0.4.1"

# Each namespace lists its names in `__init__.pyi` and loads them on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext uc_bridge` calls. It adds `%R` and `%%R`."""
    from uc_bridge.r.magic import RMagics

    shell.register_magics(RMagics)

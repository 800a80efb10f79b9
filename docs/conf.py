"""The manual as a site. `make docs` builds it in build/site."""

import pkgutil
import re
from pathlib import Path

from uc_bridge import __version__

project, release = "uc_bridge", __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
myst_enable_extensions, myst_heading_anchors = ["html_image"], 3
default_role = "literal"
autodoc_default_options = {"members": True, "imported-members": True}
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
add_module_names = False
napoleon_use_ivar = True
napoleon_custom_sections = [("Returns", "notes_style")]
toc_object_entries_show_parents = "hide"

_PAGES = [page for kind in ("*.md", "*.rst") for page in Path(__file__).parent.rglob(kind)]
_PLACED = [
    pkgutil.resolve_name(name)
    for page in _PAGES
    for name in re.findall(r"^\.\. auto(?:function|class):: (\S+)", page.read_text("utf-8"), re.M)
]


def setup(app):
    app.connect("autodoc-skip-member", _placed_by_name)
    app.connect("autodoc-skip-member", _from_scikit_learn)
    app.connect("autodoc-process-docstring", _without_a_type, priority=400)


def _placed_by_name(app, what, name, member, skip, options):
    """A page that lists a whole module leaves out what some page shows by name."""
    return True if any(member is placed for placed in _PLACED) else None


def _without_a_type(app, what, name, member, options, lines):
    """Napoleon takes whatever stands before an attribute's first colon for its type."""
    if what in ("attribute", "data", "property") and lines and ": " in lines[0]:
        lines[0] = f": {lines[0]}"


def _from_scikit_learn(app, what, name, member, skip, options):
    """It adds a `set_..._request` to each estimator."""
    return True if name.startswith("set_") and name.endswith("_request") else None

"""Reading a written report, for the tests of any command."""

import base64
import html
import re
from pathlib import Path


def unexplained_columns(report: Path) -> list[str]:
    """The headers that have no key, from `glossary.toml` or from their table."""
    bare = re.findall(r'<th scope="col"><span>(.*?)</span>', Path(report).read_text("utf-8"))
    return sorted(set(map(html.unescape, bare)))


def everything_in(report: Path) -> str:
    """The page's text, with that of its embedded figures and tables."""
    return re.sub(
        r"data:([^;]+);base64,([\w+/=]+)",
        lambda file: "" if "pdf" in file[1] else base64.b64decode(file[2]).decode(),
        Path(report).read_text("utf-8"),
    )

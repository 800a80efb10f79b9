from typer.testing import CliRunner

from uc_bridge.cli import assembled
from uc_bridge.genes.signatures import signatures


def cli(*arguments):
    return CliRunner().invoke(assembled(), arguments, catch_exceptions=False)


def first_words(output):
    return {line.split()[0] for line in output.splitlines() if line}


def test_the_collection_is_one_line_of_methods():
    listed = first_words(cli("methods").stdout)
    assert listed >= {"tmb", "lasso-cox", "ayers-expis", "cyt-z", "signatures"}
    assert not listed & {name for name, each in signatures().items() if not each.default}


def test_signatures_lists_all_or_shows_one():
    assert first_words(cli("signatures").stdout) >= set(signatures())
    shown = cli("signatures", "IPRES").stdout
    assert all(fact in shown for fact in ("resistance", "Hugo 2016", "GSVA", "VEGFA"))

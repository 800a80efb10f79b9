import pytest

from uc_bridge.cli import main
from uc_bridge.errors import UcBridgeError
from uc_bridge.runtime import cache
from uc_bridge.runtime.cache import cache_folder, cache_root


def test_the_cache_is_private_even_if_it_was_not(empty_cache):
    cache_root().mkdir(mode=0o755, parents=True)
    folder = cache_folder("genes")
    assert folder == empty_cache / "uc-bridge-cache" / "genes"
    assert [path.stat().st_mode & 0o777 for path in (folder, folder.parent)] == [0o700, 0o700]


def test_an_unusable_place_names_the_setting(empty_cache):
    empty_cache.touch()
    with pytest.raises(UcBridgeError, match="Set UC_BRIDGE_CACHE"):
        cache_folder()


def test_the_cache_is_listed_and_cleared_and_nothing_beside_it(empty_cache, capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as end:
            main(["cache", *arguments])
        printed = capsys.readouterr()
        return end.value.code, " ".join((printed.out + printed.err).split())

    cache.save("fits", "a", [1.0])
    cache.save("r-steps", "a", [2.0])
    (empty_cache / "fits").mkdir()
    assert "fits 1 files" in command("list")[1]
    assert command("clear", "..")[0] == 1
    assert command("clear", "fits")[0] == 0
    assert (cache.load("fits", "a"), cache.load("r-steps", "a")) == (None, [2.0])
    command("clear")
    assert command()[1].endswith("nothing")
    assert (empty_cache / "fits").is_dir()


@pytest.mark.parametrize("kept", [0, 10, 40, -1])
def test_a_half_written_entry_is_not_used(empty_cache, kept):
    cache.save("fits", "a", list(range(20)))
    path = cache_folder("fits") / "a"
    path.write_bytes(path.read_bytes()[:kept])
    assert cache.load("fits", "a") is None


def test_an_entry_under_another_key_is_not_used(empty_cache):
    cache.save("fits", "a", [1])
    (cache_folder("fits") / "a").rename(cache_folder("fits") / "b")
    assert cache.load("fits", "b") is None

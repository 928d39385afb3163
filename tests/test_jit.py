"""The compiler's cache survives damage, and the compiler leaves the user's process alone."""

import gc
import importlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event
from numba.experimental import jitclass

import gaussmix
from gaussmix._numba import cache, jit, pipeline


def double(x):
    return 2 * x


def as_a_new_process(*arguments):
    """Call a fresh copy of `double`, and return how often it had to be compiled."""
    function = jit.compiled_leaf(double)
    assert [function(x) for x in arguments] == [2 * x for x in arguments]
    return function.dispatcher.stats.cache_misses.total()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return Path(jit.compiled(double).dispatcher.stats.cache_path)


def test_a_damaged_file_is_compiled_again_and_replaced(folder):
    assert (as_a_new_process(3), as_a_new_process(3)) == (1, 0)
    (path,) = folder.iterdir()
    rng, whole = np.random.default_rng(0), path.read_bytes()
    places = rng.integers(len(whole), size=3)
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for damaged in (b"", whole[:20], whole[:-1], *flipped):
        path.write_bytes(damaged)
        assert (as_a_new_process(3), as_a_new_process(3)) == (1, 0)


def test_a_whole_file_of_another_signature_is_not_run(folder):
    as_a_new_process(3, 1.5)
    one, other = folder.iterdir()
    one.write_bytes(other.read_bytes())
    assert as_a_new_process(3, 1.5) == 1


def test_a_cache_that_cannot_be_read_or_written_is_done_without(folder):
    as_a_new_process(3)
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert as_a_new_process(3) == 1


def test_processes_that_save_different_signatures_share_no_file(folder):
    as_a_new_process(3)
    (first,) = folder.iterdir()
    content = first.read_bytes()
    first.unlink()  # The second process has not seen it yet.
    as_a_new_process(1.5)
    assert not first.exists()
    first.write_bytes(content)
    assert as_a_new_process(3, 1.5) == 0


def test_a_change_to_any_compiled_source_outdates_the_cache(folder, monkeypatch):
    as_a_new_process(3)
    monkeypatch.setattr(cache, "_digest_of_compiled_sources", lambda: "edited")
    assert as_a_new_process(3) == 1


def test_a_zip_install_has_the_digest_of_its_sources(tmp_path):
    package = Path(gaussmix.__file__).parent
    with zipfile.ZipFile(tmp_path / "install.zip", "w") as archive:
        for path in package.rglob("*.py"):
            archive.write(path, path.relative_to(package.parent))
    script = "from gaussmix._numba import cache as c; print(c._digest_of_compiled_sources(), c)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "install.zip")}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert "install.zip" in printed
    assert printed.split()[0] == cache._digest_of_compiled_sources()


def test_compiling_is_announced_once_and_changes_nothing_global(folder, capsys):
    class Settings(event.Listener):
        def on_start(self, _):
            seen.add((gc.isenabled(), numba.config.OPT))

        on_end = on_start

    seen, before = set(), (gc.isenabled(), numba.config.OPT)
    pipeline.explain_the_pause.cache_clear()
    with event.install_listener("numba:run_pass", Settings()):
        as_a_new_process(3, 1.5)
    assert seen == {before}
    assert capsys.readouterr().err.count("compiling") == 1


def test_the_users_own_numba_code_is_left_alone(capsys):
    importlib.import_module("gaussmix.estimators.gaussian")
    pipeline.explain_the_pause.cache_clear()

    @jitclass([("count", numba.int64)])
    class Counter:
        def __init__(self, count):
            self.count = count + 1

    assert Counter(2).count == 3
    assert capsys.readouterr().err == ""


def test_without_the_compiler_the_command_says_so_in_one_line():
    table = Path(__file__).parents[1] / "examples/two_blobs.csv"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-m", "gaussmix", "fit", table, "-k", "2"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 1
    assert done.stderr.splitlines() == [
        "error: gaussmix cannot run without Numba's compiler: unset NUMBA_DISABLE_JIT."
    ]

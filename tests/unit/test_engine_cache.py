import hashlib
import json
import os
import subprocess
import sys

import pytest
import xxhash

from trtsharp._build.cache.cached_build import open_cache
from trtsharp._build.cache.store import CacheEntry, EngineCache
from trtsharp._common.errors import InputError
from trtsharp._common.hashing import hash_file
from trtsharp._formats.plan import Plan


def create_entry(fill_byte=b"\1", size=1000):
    return CacheEntry(Plan(b"ptrt".ljust(size, fill_byte)), {"x": ["batch", None]})


@pytest.fixture
def cache(tmp_path):
    return EngineCache(tmp_path)


def start_process(directory, body):
    script = f"""
import os, time
from trtsharp._build.cache.store import EngineCache, CacheEntry
from trtsharp._formats.plan import Plan
def build():
    {body}
    return CacheEntry(Plan(b"ptrt" + bytes(99)), {{}})
EngineCache({str(directory)!r}).get_or_build("key", build)
"""
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)


def test_get_or_build_with_stored_entry_does_not_build(cache, tmp_path):
    cache.get_or_build("key", create_entry)
    entry = EngineCache(tmp_path).get_or_build("key", pytest.fail)
    assert (bytes(entry.plan), entry.metadata) == (bytes(create_entry().plan), create_entry().metadata)


def test_get_or_build_in_concurrent_processes_builds_once(tmp_path):
    processes = [start_process(tmp_path, "print('built'); time.sleep(1)") for _ in range(3)]
    assert sorted(process.communicate()[0] for process in processes) == ["", "", "built\n"]
    assert [process.returncode for process in processes] == [0, 0, 0]


def test_get_or_build_after_interrupted_write_rebuilds_and_removes_partial_file(cache, tmp_path):
    with start_process(tmp_path, "os.fsync = lambda descriptor: os._exit(9)") as process:
        assert process.wait() == 9
    (partial,) = cache.directory.glob(".*.partial")
    os.utime(partial, (0, 0))
    assert bytes(cache.get_or_build("key", create_entry).plan) == bytes(create_entry().plan)
    assert not partial.exists()


@pytest.mark.parametrize("name", ["key.plan", "key.entry"])
@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-9] + b"X" + data[-8:]]
)
def test_get_or_build_with_corrupt_entry_rebuilds(cache, name, damage):
    cache.get_or_build("key", create_entry)
    (cache.directory / name).write_bytes(damage((cache.directory / name).read_bytes()))
    assert bytes(cache.get_or_build("key", lambda: create_entry(b"\2")).plan) == bytes(create_entry(b"\2").plan)


def test_get_or_build_with_invalidated_key_does_not_store_entry(cache):
    assert bytes(cache.get_or_build("key", create_entry, is_valid=lambda: False).plan) == bytes(create_entry().plan)
    assert cache.get("key") is None


def test_get_or_build_over_size_limit_evicts_least_recently_used(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTSHARP_CACHE_GIB", str(2500 / 2**30))
    (tmp_path / "mine.plan").write_bytes(bytes(9000))
    cache = EngineCache(tmp_path)
    entries = [cache.get_or_build(key, create_entry) for key in "aba"]
    cache.get_or_build("c", create_entry)
    cache.get_or_build("too large", lambda: create_entry(size=3000))
    assert sorted(path.stem for path in tmp_path.rglob("*.plan")) == ["a", "c", "mine"]
    assert bytes(entries[1].plan) == bytes(create_entry().plan)


def test_cache_with_non_numeric_limit_raises_input_error(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTSHARP_CACHE_GIB", "lots")
    with pytest.raises(InputError, match="TRTSHARP_CACHE_GIB is 'lots'"):
        EngineCache(tmp_path)


def test_cache_files_have_no_group_or_other_permissions(cache, tmp_path):
    cache.directory.chmod(0o777)
    EngineCache(tmp_path).get_or_build("key", create_entry)
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}


def test_open_cache_with_unusable_or_foreign_directory_returns_none(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    assert open_cache(tmp_path / "file") is None
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    assert open_cache(tmp_path) is None
    assert "belongs to another user" in caplog.text


def test_get_or_build_on_full_disk_returns_plan(cache, monkeypatch, caplog):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    assert bytes(cache.get_or_build("key", create_entry).plan) == bytes(create_entry().plan)
    assert "No space left" in caplog.text


def test_hash_file_with_same_size_and_time_follows_the_content(tmp_path):
    path = tmp_path / "model"
    for number in range(3):
        content = bytes(3_000_000) + bytes([number])
        path.write_bytes(content)
        os.utime(path, (1, 1))
        assert hash_file(path) == xxhash.xxh3_128_hexdigest(content)


def test_entry_with_sha256_record_of_format_1_is_rebuilt(cache):
    content = bytes(create_entry().plan)
    record = json.dumps({"digest": hashlib.sha256(content).hexdigest(), "notes": {}}).encode()
    (cache.directory / "key.plan").write_bytes(content)
    (cache.directory / "key.entry").write_bytes(hashlib.sha256(record).hexdigest().encode() + b"\n" + record)
    assert bytes(cache.get_or_build("key", lambda: create_entry(b"\2")).plan) == bytes(create_entry(b"\2").plan)

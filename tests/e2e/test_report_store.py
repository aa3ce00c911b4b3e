"""The store's file: foreign files, crashes, two writers and awkward file systems."""

import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from program import BUILD
from users import require_root

WRITER = BUILD / "bench/store-writer"


@pytest.fixture
def store(gpugauge):
    (gpugauge.folder / "disk").mkdir()
    return gpugauge.folder / "disk/lab.db"


def write(gpugauge, store, runs):
    argv = [*gpugauge.wrapper, WRITER, store, str(runs)]
    return subprocess.run(argv, env=gpugauge.env, capture_output=True, text=True, timeout=120)


def select(store, sql):
    with closing(sqlite3.connect(store)) as db:
        return db.execute(sql).fetchall()


def snapshot(store):
    return {path.name: path.read_bytes() for path in store.parent.iterdir()}


def runs_done(gpugauge, store):
    return [one["runs_done"] for one in gpugauge.json("report", "--store", store)["experiments"]]


def write_until_killed(gpugauge, store, call, nth):
    gpugauge.trace("-e", f"inject={call}:signal=KILL:when={nth}")
    result = write(gpugauge, store, 2)
    gpugauge.wrapper = []
    return result


def in_mount_namespace(gpugauge, store, setup):
    require_root()
    script = f'{setup} && exec "$@"'
    gpugauge.wrapper = ["unshare", "--mount", "sh", "-c", script, store.parent]


def test_report_creates_nothing(gpugauge, store):
    assert "no store at gpugauge.db" in gpugauge("report", status=1).stderr
    assert not (gpugauge.folder / "gpugauge.db").exists()
    store.touch()
    assert runs_done(gpugauge, store) == []
    assert "has no experiments" in gpugauge("report", "--store", store, "last", status=1).stderr
    assert snapshot(store) == {"lab.db": b""}


def test_only_regular_files(gpugauge, store):
    os.mkfifo(store)
    for path in store, store.parent:
        assert "not a regular file" in gpugauge("report", "--store", path, status=1).stderr


@pytest.mark.parametrize("name", [":memory:", "file:x?mode=memory", "caf\udce9"])
def test_a_name_is_only_a_name(gpugauge, name):
    subprocess.run([WRITER, name, "2"], cwd=gpugauge.folder, env=gpugauge.env, check=True)
    assert runs_done(gpugauge, name) == [2]


@pytest.mark.parametrize("kind", ["text", "foreign", "foreign with a log", "newer"])
def test_other_files_are_refused_untouched(gpugauge, store, kind):
    if kind == "text":
        store.write_text("x")
    elif kind == "newer":
        write(gpugauge, store, 1)
        select(store, "PRAGMA user_version = 1000")
    elif kind == "foreign":
        select(store, "CREATE TABLE runs (x)")
    else:
        with closing(sqlite3.connect(gpugauge.folder / "live")) as db:
            db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE runs (x)")
            for suffix in "", "-wal":
                shutil.copy(gpugauge.folder / f"live{suffix}", f"{store}{suffix}")
    before = snapshot(store)
    cause = "newer gpugauge" if kind == "newer" else "not a gpugauge store"
    assert cause in gpugauge("report", "--store", store, status=1).stderr
    assert cause in write(gpugauge, store, 1).stderr
    assert snapshot(store) == before


def test_a_damaged_store(gpugauge, store):
    write(gpugauge, store, 1)
    os.truncate(store, 5000)
    assert ".recover" in gpugauge("report", "--store", store, "last", status=1).stderr


def test_the_journal_is_a_rollback_journal(gpugauge, store):
    write(gpugauge, store, 1)
    select(store, "PRAGMA journal_mode = WAL")
    write(gpugauge, store, 1)
    assert select(store, "PRAGMA journal_mode") == [("delete",)]


def test_writers_that_start_together(gpugauge, store):
    for _ in range(8):
        store.unlink(missing_ok=True)
        writers = [subprocess.Popen([WRITER, store, "10"], env=gpugauge.env) for _ in range(4)]
        assert [writer.wait() for writer in writers] == [0] * 4
        assert runs_done(gpugauge, store) == [10] * 4
    for run in gpugauge.json("report", "--store", store, "2", "--runs")["runs"]:
        assert run["metrics"] == {"block": run["block"]}


@pytest.mark.parametrize("call, stride", [("pwrite64", 5), ("fdatasync,fsync", 1), ("unlink", 1)])
def test_kill_at_any_moment(gpugauge, store, call, stride):
    (temporary := gpugauge.folder / "tmp").mkdir()
    gpugauge.env["TMPDIR"] = str(temporary)
    for nth in range(1, 1000, stride):
        for path in store.parent.iterdir():
            path.unlink()
        result = write_until_killed(gpugauge, store, call, nth)
        if result.returncode == 0:
            break
        assert result.returncode == -signal.SIGKILL
        left = snapshot(store)
        seen = sum(runs_done(gpugauge, store))
        assert seen - len(result.stdout.split()) in (0, 1)
        assert snapshot(store) == left and not list(temporary.iterdir())

        assert write(gpugauge, store, 1).returncode == 0
        assert select(store, "PRAGMA integrity_check") == [("ok",)]
        for table in "runs", "metrics", "run_gpus":
            assert select(store, f"SELECT count(*) FROM {table}") == [(seen + 1,)]
    assert nth > 4


def test_a_hot_journal_in_a_read_only_folder(gpugauge, store):
    # Removing the journal commits: the schema, the experiment, the first run, then the second.
    assert write_until_killed(gpugauge, store, "unlink", 4).stdout == "0\n"
    assert set(snapshot(store)) == {"lab.db", "lab.db-journal"}
    in_mount_namespace(gpugauge, store, 'mount --bind -o ro "$0" "$0"')
    assert gpugauge.json("report", "--store", store, "last")["points"][0]["n"] == 1
    assert "Read-only file system" in write(gpugauge, store, 1).stderr
    assert "TMPDIR" in gpugauge("report", "--store", store, env={"TMPDIR": "none"}, status=1).stderr


def test_a_writable_file_in_a_read_only_folder(gpugauge, store):
    write(gpugauge, store, 1)
    setup = 'mount --bind "$0/lab.db" "$0/lab.db" && mount --rbind "$0" "$0"'
    in_mount_namespace(gpugauge, store, f'{setup} && mount -o remount,bind,ro "$0"')
    assert "its folder must be writable" in write(gpugauge, store, 1).stderr


def test_a_full_disk(gpugauge, store):
    copy = gpugauge.folder / "copy.db"
    in_mount_namespace(gpugauge, store, 'mount -t tmpfs -o size=200k none "$0"')
    gpugauge.wrapper += ["sh", "-c", '"$@"; cp "$2" "$0"', copy]
    result = write(gpugauge, store, 1000)
    assert "lab.db: database or disk is full" in result.stderr and "free space" in result.stderr
    gpugauge.wrapper = []
    assert runs_done(gpugauge, copy) == [len(result.stdout.split())] != [0]


@pytest.mark.parametrize(
    "fault, cause",
    [
        ("error=ENOLCK", "No locks available"),
        ("error=ENOSYS", "Function not implemented"),
        ("retval=0:when=1", "a lock has no effect"),
    ],
)
def test_a_file_system_without_locks(gpugauge, store, fault, cause):
    gpugauge.trace("-P", store, "-e", f"inject=fcntl:{fault}")
    message = write(gpugauge, store, 1).stderr
    assert f"no working locks ({cause})" in message and "local disk" in message
    assert snapshot(store) == {}

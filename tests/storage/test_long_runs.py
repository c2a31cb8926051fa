"""Runs that are interrupted, killed or out of disk."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import sparsecftp as sc

MODEL, SIZE = sc.Ising(sc.lattice(40, 40), beta=0.2), 5000


class Crash(Exception):
    pass


def energy(block):
    return np.asarray(block, float) @ np.linspace(0, 1, block.shape[1])


def counting(observe, seen, limit=np.inf):
    def wrapped(block):
        if sum(seen) > limit:
            raise Crash
        seen.append(len(block))
        return observe(block)

    return wrapped


def interrupt(path, **options):
    with pytest.raises(Crash):
        sc.sample(MODEL, SIZE, out=path, workers=1, observe=counting(energy, [], 3500), **options)


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".csv"])
def test_a_run_carries_on_to_the_same_bytes(suffix, tmp_path):
    path, whole, seen = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}", []
    path.write_bytes(b"earlier results")
    interrupt(path, first=7)
    assert path.read_bytes() == b"earlier results"
    draws = sc.sample(MODEL, SIZE, first=7, out=path, observe=counting(energy, seen))
    sc.sample(MODEL, SIZE, first=7, rng=draws.seed, out=whole, observe=energy)
    assert path.read_bytes() == whole.read_bytes()
    assert sum(seen) < 0.6 * SIZE
    assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"rng": 2}, "seed"),
        ({"model_or_chain": sc.Ising(sc.lattice(40, 40), beta=0.21)}, "model"),
        ({"model_or_chain": sc.Ising(sc.lattice(20, 80), beta=0.2)}, "model"),
        ({"method": "cluster"}, "method"),
        ({"first": 1}, "first"),
        ({"size": 1}, "size"),
        ({"observe": lambda s: s.mean(axis=1)}, "observe"),
        ({"observe": None}, "observe"),
    ],
)
def test_it_refuses_to_carry_on_another_run(change, cause, tmp_path):
    path, journal = tmp_path / "a.npz", tmp_path / "a.npz.partial"
    interrupt(path, rng=1)
    before = journal.read_bytes()
    with pytest.raises(sc.InputError, match=f"another .*{cause}"):
        sc.sample(
            **{
                "model_or_chain": MODEL,
                "size": SIZE,
                "rng": 1,
                "observe": energy,
                "out": path,
                **change,
            }
        )
    assert journal.read_bytes() == before
    with pytest.raises(sc.InputError, match="unfinished"):
        sc.load_samples(path)


def run(script, path):
    start = "import sys, os, resource, signal, time, sparsecftp as sc\n"
    start += "model = sc.Ising(sc.lattice(40, 40), beta=0.2)\n"
    return subprocess.run(
        [sys.executable, "-c", start + script, path], capture_output=True, text=True
    )


def test_a_killed_run_carries_on(tmp_path):
    script = """if True:
        def observe(block, seen=[]):
            seen.append(time.sleep(0.2))
            return block if len(seen) < 6 else os.kill(os.getpid(), signal.SIGKILL)
        sc.sample(model, 5000, rng=1, out=sys.argv[1], observe=observe, workers=1)
    """
    path, whole = tmp_path / "a.npy", tmp_path / "b.npy"
    assert run(script, path).returncode == -9
    assert not path.exists()
    with (tmp_path / "a.npy.partial").open("ab") as journal:
        journal.write(b"half a record")
    (tmp_path / ".a.npy.0123abcd.tmp").touch()
    for target in path, whole:
        sc.sample(MODEL, SIZE, rng=1, out=target, observe=lambda block: block)
    assert path.read_bytes() == whole.read_bytes()
    assert set(tmp_path.iterdir()) == {path, whole}


@pytest.mark.parametrize(
    "call", ["draws.save(sys.argv[1])", "sc.sample(model, 5000, rng=1, out=sys.argv[1])"]
)
def test_a_full_disk_leaves_the_old_file(call, tmp_path):
    path = tmp_path / "a.npz"
    path.write_bytes(b"earlier results")
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, 3_000_000))"
    result = run(f"draws = sc.sample(model, 5000)\n{limit}\n{call}", path)
    assert "OSError" in result.stderr
    assert ("start the run again" in result.stderr) == ("out=" in call)
    assert path.read_bytes() == b"earlier results"
    assert {file.name for file in tmp_path.iterdir()} <= {"a.npz", "a.npz.partial"}
    assert np.array_equal(sc.sample(MODEL, SIZE, rng=1, out=path), sc.sample(MODEL, SIZE, rng=1))


def test_two_runs_cannot_write_one_file(tmp_path):
    def second_run(block):
        return sc.sample(MODEL, rng=1, out=tmp_path / "a.npy")

    with pytest.raises(sc.InputError, match="another run is writing"):
        sc.sample(MODEL, rng=1, out=tmp_path / "a.npy", observe=second_run)


def test_streaming_does_not_hold_the_draws(tmp_path):
    sc.sample(MODEL, 64)
    tracemalloc.start()
    draws = sc.sample(MODEL, 60_000, rng=0, out=tmp_path / "a.npz", workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws.values.nbytes / 3

"""Tests that the languages' runtimes size themselves for a run's limits."""

import json
import shutil
import subprocess

from harness import BUILD, CLIENTS, compiled, need, need_tools

SMALL = ("--cpus=1", "--memory=512M")
NUMPY = (CLIENTS / "numpy").resolve()

GARBAGE = """
public class Garbage {
    static byte[][] recent = new byte[4096][];
    public static void main(String[] args) {
        for (int i = 0; i < 300_000; i++)
            recent[i % recent.length] = new byte[10_000];
        Runtime runtime = Runtime.getRuntime();
        System.out.println(runtime.availableProcessors() + " " + (runtime.maxMemory() >> 20));
    }
}
"""


def test_javas_heap_fits_the_limit(limited):
    need_tools("java")
    (limited.home / "Garbage.java").write_text(GARBAGE)
    run = limited.run(["java", "/inbox/Garbage.java"], "-i", "Garbage.java=Garbage.java", *SMALL)
    cpus, heap = map(int, run["stdout"].split())
    assert (cpus, 100 < heap <= 128, run["stderr"]) == (1, True, "")


def test_node(limited):
    need_tools("node")
    source = """JSON.stringify([os.availableParallelism(), os.cpus().length, os.totalmem() / 2**20,
                                v8.getHeapStatistics().heap_size_limit < 512 * 2**20])"""
    assert json.loads(limited.run(["node", "-p", source], *SMALL)["stdout"]) == [1, 1, 512, True]


def test_python(limited):
    source = """
import multiprocessing, os, psutil
print(os.cpu_count(), len(os.sched_getaffinity(0)), multiprocessing.cpu_count())
print(psutil.cpu_count(), psutil.cpu_count(logical=False), len(psutil.cpu_times(percpu=True)))
print(psutil.virtual_memory().total >> 20, psutil.swap_memory().total)
"""
    run = limited.run(["/usr/bin/python3", "-W", "error", "-c", source], *SMALL)
    assert run["stdout"] == "1 1 1\n1 1 1\n512 0\n"


def test_go(limited):
    need_tools("go")
    (limited.home / "main.go").write_text(
        'package main\nimport "runtime"\n'
        "func main() { println(runtime.NumCPU(), runtime.GOMAXPROCS(0)) }\n"
    )
    env = {"PATH": limited.env["PATH"], "GOCACHE": BUILD / "go"}
    subprocess.run(["go", "build", "-o", "p", "main.go"], cwd=limited.home, env=env, check=True)
    assert limited.run(["/inbox/p"], "-i", "p=p", *SMALL)["stderr"] == "1 1\n"


def test_rust(limited):
    need(shutil.which("rustc"), "rustc")
    source = b'fn main() { println!("{}", std::thread::available_parallelism().unwrap()); }'
    subprocess.run(["rustc", "-", "-o", limited.home / "p"], input=source, check=True)
    assert limited.run(["/inbox/p"], "-i", "p=p", *SMALL)["stdout"] == "1\n"


def test_gnu_openmp_binds_its_threads(limited):
    source = """
#include <omp.h>
#include <stdio.h>
int main(void) {
#pragma omp parallel
    printf("%d %d\\n", omp_get_num_threads(), omp_get_num_procs());
}
"""
    compiled(limited, source, "p", "gcc", "-fopenmp")
    run = limited.run(["/inbox/p"], "-i", "p=p", "-e", "OMP_PROC_BIND=true", *SMALL)
    assert (run["stdout"], run["stderr"]) == ("1 1\n", "")


def test_numpy_with_llvm_openmp(limited):
    need((NUMPY / "lib/libomp.so").exists(), "conda-forge's NumPy, which scripts/test installs")
    source = """
import ctypes, numpy
square = numpy.ones((500, 500))
print((square @ square)[0, 0], ctypes.CDLL("libomp.so").omp_get_max_threads())
"""
    run = limited.run([NUMPY / "bin/python", "-c", source], f"--mount={NUMPY}", *SMALL)
    assert (run["stdout"], run["stderr"]) == ("500.0 1\n", "")

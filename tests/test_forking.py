"""A learner goes on working in a forked child. Each case runs in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import pictures

from edge_cl import Learner

START = """
import os, signal, sys, threading, time
from helpers import pictures
from edge_cl import Learner

learner, picture = Learner.open(sys.argv[1], threads=3), pictures(0, 1, seed=1)[0]

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(30)
        work()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0

def predict():
    assert learner.predict(picture).nearest == "a"
    assert len(learner.predict_many([picture] * 9)) == 9
"""
CASES = {
    "exit": "in_child(lambda: None)",
    "predict": "predict(); in_child(predict); in_child(lambda: in_child(predict)); predict()",
    "while a thread holds every lock": """
from edge_cl import threads
from edge_cl.quantization import Quantized

holding, forked = threading.Event(), threading.Event()
os.register_at_fork(after_in_parent=forked.set)

def hold(model):
    with threads._lock, learner._store._swap, getattr(Quantized.scales, "lock", threading.Lock()):
        holding.set()
        forked.wait()
    return model

threading.Thread(target=learner._store.apply, args=[hold]).start()
holding.wait()
in_child(lambda: (predict(), learner.learn_class(pictures(2, 5), "child"), learner.close()))
assert learner.snapshot().labels == ["a", "b", "child"]
""",
    "while a thread teaches": """
def teach():
    while not done.is_set():
        learner.learn_class(pictures(2, 9, seed=time.time_ns()), "c", if_exists="replace")

done, teacher = threading.Event(), threading.Thread(target=teach)
teacher.start()
try:
    for _ in range(6):
        time.sleep(0.013)
        in_child(lambda: (predict(), learner.close()))
finally:
    done.set()
""",
    "of a parent that dies in a save": """
def die(model):
    if os.fork():
        os._exit(0)
    signal.alarm(30)
    Learner.open(sys.argv[1]).forget("b")
    print("saved", flush=True)
    os._exit(0)

learner._store.apply(die)
""",
}


@pytest.mark.parametrize("case", CASES)
def test_a_forked_child_works(path, tiny, case):
    learner = Learner.create(path, tiny)
    for kind, label in enumerate("ab"):
        learner.learn_class(pictures(kind, 6), label)
    done = subprocess.run(
        [sys.executable, "-c", START + CASES[case], path],
        cwd=Path(__file__).parent / "support",
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert done.returncode == 0, done.stderr
    assert ("saved" in done.stdout) == ("dies" in case)

"""The worker processes: what crosses to them, and what happens when they or their parent die."""

import random
import subprocess
import sys
from contextlib import suppress
from unittest.mock import Mock

import psutil
import pytest

from structured_output import (
    Constraint,
    Limits,
    Request,
    Status,
    StructuredOutputError,
    StructuredOutputManager,
)
from structured_output.compiling import workers
from structured_output.compiling.channel import WorkerError
from structured_output.compiling.threads import StoppedError
from structured_output.compiling.workers import NoWorkerError, call_in_worker
from structured_output.constraints.tools.kept_tools import KeptTools
from tests.children import run_module
from tests.compiling import in_a_worker
from tests.compiling.slow_grammars import slow_in_python, until
from tests.harness import EOS, PERSON, ROOT, accepts, feed, start


def call(function, argument=None, *lent, run=None, **limits):
    run = run or Mock(is_aside=True, is_overtaken=False)
    return call_in_worker(run, Limits(**limits), function, argument, *lent)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def nurseries(parent=None):
    children = (parent or psutil.Process()).children()
    return [child for child in children if not is_gone(child) and "compile workers" in str(child.cmdline())]


def all_workers(parent=None):
    return [worker for nursery in nurseries(parent) for worker in nursery.children()]


def cpu_seconds(process):
    with suppress(psutil.NoSuchProcess):
        return process.cpu_times().user
    return 0


def busy_workers(count=1, parent=None):
    """Waits until so many are well into a compile."""
    before = {worker: cpu_seconds(worker) for worker in all_workers(parent)}
    busy = set()

    def are_enough():
        busy.update(each for each in all_workers(parent) if cpu_seconds(each) > before.get(each, 0) + 0.04)
        return len(busy) >= count

    until(are_enough)
    return list(busy)


@pytest.fixture
def own(gpt2):
    with StructuredOutputManager(gpt2, compile_threads=1) as built:
        yield built


def compiling(manager, constraint):
    request = Request("slow", [0], constraint)
    manager.grammar_init(request)
    return request


def takes_a_moment():
    names = {f"key {i}": {"type": "integer"} for i in range(500)}
    return Constraint(json={"properties": names, "patternProperties": {f"x{i}": {} for i in range(300)}})


@pytest.mark.parametrize("with_nursery", [False, True])
def test_a_request_outlives_its_worker(own, with_nursery):
    request = compiling(own, takes_a_moment())
    (worker,) = busy_workers()
    if with_nursery:
        (nursery,) = nurseries()
        nursery.kill()
        until(lambda: is_gone(nursery))
    worker.kill()
    assert own.wait(request) is Status.READY
    assert feed(own, request, '{"key 7": 1}')
    assert feed(own, request, [EOS])


def test_idle_workers_that_died_cost_no_request(own):
    requests = [compiling(own, slow_in_python(salt)) for salt in range(2)]
    assert accepts(own, PERSON, '{"name": "", "age": 1}')
    for request in requests:
        own.release(request)
    for worker in all_workers():
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    assert all(start(own, Constraint(regex=f"a{{{count}}}")).error is None for count in range(5))


def test_a_compile_that_kills_two_workers_fails_alone_and_is_not_cached(own):
    request = compiling(own, slow_in_python())
    for _ in range(2):
        (worker,) = busy_workers()
        worker.kill()
        until(lambda worker=worker: is_gone(worker))
    assert own.wait(request) is Status.FAILED
    assert (request.error.kind, own.stats().cache_entries) == ("engine", 0)
    assert "died twice" in str(request.error)
    assert accepts(own, PERSON, '{"name": "", "age": 1}')


@pytest.mark.parametrize("how", ["release", "drop", "close"])
def test_a_compile_that_nobody_wants_is_killed(own, how):
    requests = [compiling(own, slow_in_python())]
    (worker,) = busy_workers()
    {"release": lambda: own.release(requests[0]), "drop": requests.clear, "close": own.close}[how]()
    until(lambda: is_gone(worker))
    assert own.stats().compiles == 0


def test_slow_compiles_hold_up_no_quick_one_and_the_older_give_way(own):
    slow = [compiling(own, slow_in_python(salt)) for salt in range(3)]
    busy = busy_workers(3)
    assert accepts(own, PERSON, '{"name": "", "age": 1}')
    assert set(map(own.status, slow)) == {Status.COMPILING}
    until(lambda: sorted(worker.nice() for worker in busy) == [nurseries()[0].nice(), 19, 19])


def test_a_compile_past_its_memory_is_killed():
    worker = psutil.Process(call(in_a_worker.pid))
    with pytest.raises(StructuredOutputError, match="compile_bytes") as raised:
        call(in_a_worker.hold, 100, compile_bytes=worker.memory_info().rss + (50 << 20))
    assert raised.value.kind == "limit"
    until(lambda: is_gone(worker))


def test_a_worker_that_keeps_asking_can_be_stopped():
    pids = []
    with pytest.raises(StoppedError):
        call(in_a_worker.ask_for_ever, None, pids, run=Mock(check=lambda: pids and _stop()))
    until(lambda: not psutil.pid_exists(pids[0]))


def _stop():
    raise StoppedError


def test_a_crash_and_a_fault_in_a_worker_are_told_apart():
    with pytest.raises(NoWorkerError):
        call(in_a_worker.crash)
    with pytest.raises(WorkerError, match=r"(?s)in divide.*ZeroDivisionError"):
        call(in_a_worker.divide, 0)
    assert call(in_a_worker.divide, 2) == 0.5


@pytest.mark.parametrize("size", [0, 65_400, 65_536, 5_000_000])
def test_a_message_of_any_size_crosses_whole(size):
    data = random.Random(size).randbytes(size)
    assert call(bytes, data) == data


def test_a_warning_reaches_the_user():
    with pytest.warns(FutureWarning, match="from afar"):
        call(in_a_worker.warn, "from afar")


def test_workers_import_no_engine_and_no_torch(managers):
    for manager in managers.values():
        assert start(manager, PERSON | {"title": "imports"}).error is None
    assert not call(in_a_worker.loaded_modules) & {"torch", "transformers", "xgrammar"}
    (nursery,) = nurseries()
    assert not any("llguidance" in mapped.path for mapped in nursery.memory_maps())


def test_managers_share_the_workers(gpt2):
    worker = call(in_a_worker.pid)
    for _ in range(2):
        with StructuredOutputManager(gpt2) as manager:
            assert start(manager, Constraint(regex="a")).error is None
    assert call(in_a_worker.pid) == worker


def test_without_workers_a_request_fails_clearly_and_a_synchronous_manager_works(gpt2, own, monkeypatch):
    monkeypatch.setattr(workers, "_nursery", workers._Nursery())
    monkeypatch.setattr(workers, "get_executable", lambda: "/no/such/python")
    assert "synchronous=True" in str(start(own, PERSON).error)
    with StructuredOutputManager(gpt2, synchronous=True) as manager:
        assert accepts(manager, PERSON, '{"name": "", "age": 1}')


def test_types_and_callables_that_cannot_pickle_stay_behind(own):
    def local(words: set[str]):
        """A closure."""
        return own, words

    constraint = Constraint.from_tools([local], model_family="hermes")
    text = '<tool_call>\n{"name": "local", "arguments": {"words": ["a", "%s"]}}\n</tool_call>'
    assert accepts(own, constraint, text % "b")
    assert not accepts(own, constraint, text % "a")  # By the final check.
    assert constraint.parse(text % "b").calls[0].run() == (own, {"a", "b"})


def test_a_list_with_one_new_tool_has_only_that_one_written(own, monkeypatch):
    written, keep = [], KeptTools.keep
    monkeypatch.setattr(KeptTools, "keep", lambda self, new: written.append(len(new)) or keep(self, new))
    tools = [{"name": f"f{i}", "parameters": {"required": [f"a{i}"]}} for i in range(6)]
    for count in (5, 6):
        constraint = Constraint.from_tools(tools[:count], model_family="hermes")
        for index in range(count):
            text = f'<tool_call>\n{{"name": "f{index}", "arguments": {{"a{index}": 1}}}}\n</tool_call>'
            assert accepts(own, constraint, text)
        psutil.Process(call(in_a_worker.pid)).kill()  # The next list goes to another worker.
    assert written == [5, 1]


@pytest.mark.parametrize("way", ["script", "odd_settings", "daemon", "forked"])
def test_in_a_program_with_no_main_guard(way):
    assert run_module("tests.compiling.as_a_user", way).split() == ["READY"] * (1 + (way == "forked"))


def test_a_program_that_exits_leaves_not_even_a_zombie():
    _, *pids = run_module("tests.compiling.as_a_user", "children").split()
    assert len(pids) == 2
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)


def test_workers_end_with_a_parent_that_is_killed():
    command = [sys.executable, "-m", "tests.compiling.as_a_user", "killed"]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT) as parent:
        try:
            assert parent.stdout.readline() == b"READY\n"
            busy_workers(2, parent)
            processes = nurseries(parent) + all_workers(parent)
        finally:
            parent.kill()
        until(lambda: all(map(is_gone, processes)))

"""Measures rows in a child process, so that no contender can end the run.

A GPU fault spoils its process for good, and some peers call exit() when a launch fails. Then a new child
starts again at the same row, without the contender that was running.
"""

import gc
import multiprocessing
import os
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection

import torch

from results import HALATION, Outcome, Results, Timing

# A fork need not import PyTorch again. It can use the GPU as long as its parent never has.
FORK = multiprocessing.get_context("fork")


@dataclass
class Running:
    contender: str  # empty: the row's own work, such as making tensors or timing


@dataclass
class Lost:
    reason: str


# What a child sends: first the rows without their timings, then what it is doing and each outcome.
Message = Results | Running | Outcome | Lost


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]


def _device_responds() -> bool:
    if not torch.cuda.is_initialized():
        return True
    try:
        torch.cuda.synchronize()
        torch.rand(1, device="cuda")  # which a capture that broke off can leave unable to run
    except RuntimeError:
        return False
    return True


class Guard:
    """The child's side. `barred` has the contenders that ended an earlier try of the row, and why."""

    def __init__(self, parent: Connection, barred: dict[str, str]) -> None:
        self._parent, self._barred = parent, barred

    def attempt(self, contender: str, action: Callable[[], None]) -> str:
        """Returns why it failed, if it did."""
        if contender in self._barred:
            return self._barred[contender]
        self._parent.send(Running(contender))
        failure = ""
        try:
            action()
        except Exception as error:
            failure = first_line(error)
            if not _device_responds():
                self._parent.send(Lost(failure))
                os._exit(1)
        self._parent.send(Running(""))
        return failure


# An outcome without timings, and what adds them.
Row = tuple[Outcome, Callable[[Outcome, Guard], None]]
# Opens the device in a child. Gives the machine's description and the rows, which are the same each time.
Prepare = Callable[[], tuple[str, list[Row]]]


def _work(parent: Connection, prepare: Prepare, first: int, barred: dict[str, str]) -> None:
    try:
        machine, rows = prepare()
    except Exception as error:
        parent.send(Lost(first_line(error)))
        return
    parent.send(Results(machine, [outcome for outcome, _ in rows]))
    for outcome, measure in rows[first:]:
        guard = Guard(parent, barred)
        if failure := guard.attempt("", partial(measure, outcome, guard)):
            outcome.timings = [Timing(HALATION, failure=failure)]
        parent.send(outcome)
        barred = {}
        gc.collect()
        gc.freeze()  # so that later collections need not look at the modules' own objects
        torch.cuda.empty_cache()


def _messages(
    prepare: Prepare, first: int, barred: dict[str, str], timeout: float
) -> Generator[Message, None, None]:
    """What one child sends. The last is always a Lost."""
    receiver, sender = FORK.Pipe(duplex=False)
    sys.stdout.flush()
    child = FORK.Process(target=_work, args=(sender, prepare, first, barred))
    child.start()
    sender.close()
    try:
        while receiver.poll(timeout or None):
            yield receiver.recv()
        yield Lost(f"no answer in {timeout:g} s")
    except EOFError:
        child.join()
        yield Lost(f"it ended the process, with status {child.exitcode}")
    finally:
        child.kill()
        child.join()
        receiver.close()


def _failed(plan: Results, row: int, lost: Lost) -> Outcome:
    return replace(plan.outcomes[row], timings=[Timing(HALATION, failure=lost.reason)])


def supervise(prepare: Prepare, timeout: float, report: Callable[[Results], None]) -> Results:
    """`report` gets the results so far after each row. Raises an OSError if `prepare` fails."""
    done: list[Outcome] = []
    barred: dict[str, str] = {}
    while True:
        plan, running = None, ""
        with closing(_messages(prepare, len(done), barred, timeout)) as messages:
            for message in messages:
                if isinstance(message, Results):
                    plan = message
                elif plan is None:
                    raise OSError(message.reason if isinstance(message, Lost) else message)
                elif isinstance(message, Running):
                    running = message.contender
                elif isinstance(message, Lost) and running:
                    barred[running] = message.reason
                else:
                    done.append(
                        message if isinstance(message, Outcome) else _failed(plan, len(done), message)
                    )
                    barred = {}
                    report(Results(plan.machine, done))
                if len(done) == len(plan.outcomes):
                    return Results(plan.machine, done)
                if isinstance(message, Lost):
                    break

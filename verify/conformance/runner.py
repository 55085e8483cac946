"""Call an external solver that may raise, hang or terminate its process."""

import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core.compiler_lock import global_compiler_lock

from ...core.errors import Unsupported
from ...core.solution import Solution
from ...formulations import Formulation
from ..programs.process import ProgramError, ProgramSolver

if TYPE_CHECKING:
    from joblib.externals.loky import ProcessPoolExecutor

type SolverFunction = Callable[[Any], object]  # its parameter may be annotated with any one formulation class
type SolverResult = dict[str, Any] | SolverFailure

FIRST_CALL_FACTOR = 6  # times the time limit, since the first call may import and compile
MAX_TIMER_SECONDS = 1e8  # a longer limit overflows the system's timers
STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2


class SolverFailure(NamedTuple):
    """Why a call has no answer. `kind` is "unsupported", "crashed" or "timeout"."""

    kind: str
    reason: str


class _TimerExpired(BaseException):
    """Not an `Exception`, so that a solver's own handlers do not catch it."""


def _call_solver(solver: SolverFunction, problem: Formulation) -> SolverResult:
    try:
        answer = solver(problem)
    except (Unsupported, NotImplementedError) as error:
        return SolverFailure("unsupported", str(error))
    except ProgramError as error:
        return SolverFailure("timeout" if error.kind == "timeout" else "crashed", str(error))
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return SolverFailure("crashed", f"{type(error).__name__}: {error} (in {frame.name}, line {frame.lineno})")
    return normalize_solver_result(answer)


def normalize_solver_result(answer: object) -> SolverResult:
    """Return a mapping or a `Solution` as a dict, and any other `answer` as a failure."""
    if isinstance(answer, SolverFailure):
        return answer
    if isinstance(answer, Solution):
        return answer.variables | {"status": answer.status}
    if not isinstance(answer, Mapping):
        return SolverFailure(
            "crashed", f'It returned {type(answer).__name__}, not a mapping like {{"alpha": a, "b": b}}.'
        )
    return dict(answer)


@contextmanager
def _interrupt_after(seconds: float) -> Iterator[None]:
    """Raise `_TimerExpired` in Python code after `seconds`, if signals are available and the timer is unused."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    has_timer = is_main_thread and hasattr(signal, "setitimer") and not signal.getitimer(signal.ITIMER_REAL)[0]
    if not has_timer or seconds >= MAX_TIMER_SECONDS:
        yield
        return

    def handle_alarm(*_: object) -> None:
        if not global_compiler_lock.is_locked():
            raise _TimerExpired
        signal.setitimer(signal.ITIMER_REAL, seconds)  # compilation is not a hang, and is unsafe to interrupt

    previous_handler = signal.signal(signal.SIGALRM, handle_alarm)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous_handler)


class SolverRunner:
    """Calls a solver under a time limit, and returns its answer as a dict or a `SolverFailure`.

    Parameters
    ----------
    solver : callable
        A function of a problem.
    time_limit : float
        The default limit of a call, in seconds.
    isolate : bool
        Call `solver` in a child process, whose standard output goes to standard error.

    Attributes
    ----------
    is_warm : bool
        Whether the solver has been called in its current process.
    """

    def __init__(self, solver: SolverFunction, time_limit: float, isolate: bool) -> None:
        self.solver = solver
        self.time_limit = time_limit
        self.isolate = isolate
        self.is_warm = False
        self._executor: ProcessPoolExecutor | None = None

    def __call__(self, problem: Formulation, time_limit: float | None = None) -> SolverResult:
        """Solve `problem` within `time_limit` seconds, or within the default limit."""
        seconds = self.time_limit if time_limit is None else time_limit
        was_warm = self.is_warm
        self.is_warm = True
        if isinstance(self.solver, ProgramSolver):  # it is a child process already, and enforces its own limit
            return _call_solver(self.solver.replace_time_limit(min(seconds, self.solver.time_limit)), problem)
        if not was_warm:
            seconds *= FIRST_CALL_FACTOR
        try:
            if self.isolate:
                return self._call_in_child(problem, seconds)
            with _interrupt_after(seconds):
                return _call_solver(self.solver, problem)
        except _TimerExpired, TimeoutError:
            self.close()
            return SolverFailure("timeout", f"It returned no answer within {seconds:.3g} s.")

    def _call_in_child(self, problem: Formulation, seconds: float) -> SolverResult:
        from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

        if self._executor is None:
            self._executor = ProcessPoolExecutor(
                1, initializer=os.dup2, initargs=(STDERR_DESCRIPTOR, STDOUT_DESCRIPTOR)
            )
            self._executor.submit(callable, (self.solver, problem)).result()  # imports do not count as solver time
        try:
            future = self._executor.submit(_call_solver, self.solver, problem)
            result: SolverResult = future.result(min(seconds, MAX_TIMER_SECONDS))
        except BrokenProcessPool:
            self.close()
            return SolverFailure("crashed", "Its process died.")
        return result

    def close(self) -> None:
        """Kill the child process, if there is one. A later call starts another."""
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None
            self.is_warm = False

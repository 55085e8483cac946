"""The base class of the solver functions that run an external program."""

import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Literal, NamedTuple, Self

from ...core.arrays import Variables
from ...core.errors import InvalidInput, SvmAtlasError, Unsupported
from ...core.validation import validate_number
from ...formulations import Formulation
from ...solvers.dispatch import require_formulation

type Argument = str | os.PathLike[str]

SUPERVISOR_PATH = Path(__file__).with_name("supervisor.py")
DEFAULT_TIME_LIMIT = 600.0  # seconds
MAX_STDERR_BYTES = 4000  # only the end of a longer output is kept
READ_SIZE = 65536


class ProgramError(SvmAtlasError):
    """An external solver failed.

    Parameters
    ----------
    reason : str
        The failure. The message is this, followed by `stderr`.
    kind : {"crashed", "timeout", "malformed_output"}
        The cause.
    stderr : str
        The end of the program's standard error.
    """

    def __init__(
        self, reason: str, kind: Literal["crashed", "timeout", "malformed_output"] = "crashed", stderr: str = ""
    ) -> None:
        super().__init__(f"{reason} Its stderr:\n{stderr}" if stderr else reason, kind=kind)
        self.stderr = stderr


class ProcessResult(NamedTuple):
    """How a process ended. `exit_code` is negative for a signal, and None for a timeout."""

    exit_code: int | None
    seconds: float
    stderr: str


class ProgramResult(NamedTuple):
    """A program's solution, and the wall time of its process, without writing and parsing the files."""

    variables: Variables
    seconds: float


class ProgramSolver(ABC):
    """A solver function that writes a problem to a temporary directory, runs a program and reads its output.

    Parameters
    ----------
    argv : sequence of str or path-like
        The executable and its arguments.
    time_limit : float
        The seconds after which the program is killed.
    """

    def __init__(self, argv: Sequence[Argument], time_limit: float) -> None:
        if os.name != "posix":
            raise Unsupported("External solvers run only on POSIX systems. On Windows, use WSL.")
        if not argv or not all(isinstance(argument, str | os.PathLike) for argument in argv):
            raise InvalidInput(f"The executable and each argument must be a string or a path, not {argv!r:.200}.")
        executable, *arguments = (os.fspath(argument) for argument in argv)
        if (executable_path := shutil.which(executable)) is None:
            raise InvalidInput(f"{executable!r} is neither an executable file nor a program on PATH.")
        self.argv = (os.path.abspath(executable_path), *arguments)
        self.time_limit = validate_number(time_limit, "time_limit", allow_infinite=True)

    @property
    def __name__(self) -> str:
        """The executable's file name, by which reports name the solver."""
        return Path(self.argv[0]).name

    def __call__(self, problem: Formulation) -> Variables:
        """Return the program's variables for `problem`, or raise `Unsupported` or `ProgramError`."""
        return self.run_program(problem).variables

    def replace_time_limit(self, time_limit: float) -> Self:
        """Return a copy that kills the program after `time_limit` seconds."""
        solver = copy(self)
        solver.time_limit = validate_number(time_limit, "time_limit", allow_infinite=True)
        return solver

    def run_program(self, problem: Formulation) -> ProgramResult:
        """Return the program's variables for `problem`, with its wall time."""
        require_formulation(problem)
        with tempfile.TemporaryDirectory(prefix="svmatlas-") as directory:
            output_path = Path(directory, self._output_name)
            argv = self._write_input(problem, Path(directory), output_path)
            exit_code, seconds, stderr = run_process(argv, directory, self.time_limit)
            if exit_code is None:
                raise ProgramError(f"{self.__name__} did not finish within {self.time_limit:g} s.", "timeout", stderr)
            if exit_code:
                raise ProgramError(f"{self.__name__} {describe_exit_code(exit_code)}.", "crashed", stderr)
            if not output_path.is_file():
                raise ProgramError(f"{self.__name__} did not write {output_path.name}.", "malformed_output", stderr)
            try:
                return ProgramResult(self._read_output(problem, output_path), seconds)
            except InvalidInput as error:
                reason = f"{self.__name__} wrote invalid output. {error}".replace(str(output_path), output_path.name)
                raise ProgramError(reason, "malformed_output", stderr) from None

    @property
    @abstractmethod
    def _output_name(self) -> str:
        """The name of the file that the program writes."""

    @abstractmethod
    def _write_input(self, problem: Formulation, directory: Path, output_path: Path) -> list[str]:
        """Write `problem` into `directory`, and return the argv that solves it and writes `output_path`."""

    @abstractmethod
    def _read_output(self, problem: Formulation, output_path: Path) -> Variables:
        """Return the variables in `output_path`, or raise `InvalidInput`."""


def run_process(argv: Sequence[str], directory: str, time_limit: float) -> ProcessResult:
    """Run `argv` under `supervisor.py`. However this function exits, the program and its descendants have ended."""
    command = [sys.executable, "-I", "-S", str(SUPERVISOR_PATH), directory, repr(time_limit), *argv]
    pipe = subprocess.PIPE
    # In its own session, the supervisor receives no Ctrl-C, and so finishes its cleanup.
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True) as process:
        assert process.stdin is not None
        try:
            report, stderr = _read_pipes(process)
        finally:
            with suppress(BrokenPipeError):
                process.stdin.write(b"\n")  # cancels the run if it has not ended
            process.wait()
    if not report:
        raise ProgramError(f"The supervisor process {describe_exit_code(process.returncode)}.", "crashed", stderr)
    exit_code, seconds = report.split()
    return ProcessResult(None if exit_code == "timeout" else int(exit_code), float(seconds), stderr)


def _read_pipes(process: subprocess.Popen[bytes]) -> tuple[str, str]:
    """Return the supervisor's report, and the last `MAX_STDERR_BYTES` of standard error."""
    assert process.stdout is not None
    assert process.stderr is not None
    stderr = b""
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stderr, selectors.EVENT_READ)
        while any(key.fileobj is process.stderr for key, _ in selector.select()):
            if not (chunk := process.stderr.read(READ_SIZE)):
                break
            stderr = (stderr + chunk)[-MAX_STDERR_BYTES:]
    return process.stdout.read().decode(), stderr.decode(errors="replace").strip()


def describe_exit_code(exit_code: int) -> str:
    if exit_code < 0:
        return f"was killed by signal {-exit_code} ({signal.strsignal(-exit_code)})"
    return f"exited with code {exit_code}"

"""A script that runs one program, and then kills every process that the program started.

    python supervisor.py DIRECTORY TIME_LIMIT PROGRAM [ARGUMENT ...]

It prints the exit code (or "timeout") and the elapsed seconds. Input or end of file on standard input cancels the run
and removes DIRECTORY, so nothing outlives the caller even if the caller is killed. It imports few modules, as it starts
once for each solve.
"""

import _thread
import os
import select
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
EXIT_CODE_NOT_STARTED = 127
MAX_TIME_LIMIT = 1e8  # seconds; select rejects much larger values


def adopt_orphans() -> None:
    """On Linux, become the parent of every orphaned descendant, including those that leave the process group."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def start_program(argv: list[str]) -> int:
    """Start `argv` as the leader of a new process group, with only standard error connected, and return its id."""
    redirections = [(os.POSIX_SPAWN_OPEN, descriptor, os.devnull, os.O_RDWR, 0) for descriptor in (0, 1)]
    ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
    return os.posix_spawn(
        argv[0], argv, os.environ, file_actions=redirections, setpgroup=0, setsigdef=ignored_by_python
    )


def wait_for_exit(process_id: int, time_limit: float) -> bool:
    """Return whether the process exits before `time_limit` and before a cancellation. It is not reaped."""
    read_end, write_end = os.pipe()

    def notify_on_exit() -> None:
        try:
            os.waitid(os.P_PID, process_id, os.WEXITED | os.WNOWAIT)
        except ChildProcessError:  # it was killed and reaped after a timeout
            return
        os.close(write_end)

    _thread.start_new_thread(notify_on_exit, ())
    ready, _, _ = select.select([read_end, sys.stdin.fileno()], [], [], min(time_limit, MAX_TIME_LIMIT))
    return read_end in ready


def kill_descendants(process_id: int) -> int:
    """Kill the process, its group and all adopted orphans, and return the process's exit code."""
    os.kill(process_id, signal.SIGKILL)
    try:  # noqa: SIM105
        os.killpg(process_id, signal.SIGKILL)
    except ProcessLookupError, PermissionError:  # the group has no live member
        pass
    _, wait_status = os.waitpid(process_id, 0)
    while child_ids := list_children():
        for child_id in child_ids:
            os.kill(child_id, signal.SIGKILL)
            os.waitpid(child_id, 0)
    return os.waitstatus_to_exitcode(wait_status)


def list_children() -> list[int]:
    """Return the ids of the adopted processes, which exist only on Linux."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and read_parent_id(name) == os.getpid()]


def read_parent_id(process_id: str) -> int | None:
    """Return the id of a process's parent, or None if the process is gone."""
    try:
        with open(f"/proc/{process_id}/stat", "rb") as file:
            _state, parent_id, *_ = file.read().rpartition(b")")[2].split()
    except OSError, ValueError:
        return None
    return int(parent_id)


def main(directory: str, time_limit: str, *argv: str) -> None:
    """Run `argv` for at most `time_limit` seconds."""
    adopt_orphans()
    start_time = time.perf_counter()
    try:
        process_id = start_program(list(argv))
    except OSError as error:
        print(error, file=sys.stderr)
        print(EXIT_CODE_NOT_STARTED, 0)
        return
    has_exited = wait_for_exit(process_id, float(time_limit))
    seconds = time.perf_counter() - start_time
    exit_code = kill_descendants(process_id)
    is_cancelled = bool(select.select([sys.stdin.fileno()], [], [], 0)[0])
    if is_cancelled:
        import shutil

        shutil.rmtree(directory, ignore_errors=True)
    else:
        print(exit_code if has_exited else "timeout", seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])

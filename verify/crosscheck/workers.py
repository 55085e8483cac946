"""Worker processes that run calls in parallel, and are killed at a timeout or on Ctrl-C.

A native solver cannot be interrupted in a thread. The pools of `multiprocessing` and loky cannot kill one task, leave
a resource tracker running, and do not start inside a daemonic process such as a Dask worker.
"""

import math
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import IO, Self, cast

import cloudpickle
import psutil

STARTUP_TIMEOUT_SECONDS = 120.0  # to import the libraries and load a call
BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_calls; serve_calls()"
SINGLE_THREADED = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class TransferError(Exception):
    """The call cannot be pickled here or unpickled in the worker, so it has not run."""


class WorkerTimeout(Exception):
    """The worker was killed at the call's timeout."""


class QueueTimeout(Exception):
    """No worker became free in time, so the call has not run."""


class WorkerCrash(Exception):
    """The worker exited during the call."""


class Worker:
    """One child process, which runs one call at a time."""

    def __init__(self) -> None:
        self._directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)  # a killed call leaves its files here
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", BOOTSTRAP, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | SINGLE_THREADED | {"TMPDIR": self._directory.name},
            start_new_session=True,  # Ctrl-C goes to the parent, which kills the worker and its children
        )
        self._request_stream = cast(IO[bytes], self._process.stdin)
        self._reply_stream = cast(IO[bytes], self._process.stdout)
        self._is_timed_out = False

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run_call(self, payload: bytes, timeout: float) -> object:
        """Return the result of the pickled call `payload`, or raise its exception. Loading it is not timed."""
        with suppress(OSError):  # a worker that has exited is reported on reading
            _send_message(self._request_stream, payload)
        if load_error := self._receive_reply(STARTUP_TIMEOUT_SECONDS):
            raise TransferError(load_error)
        result = self._receive_reply(timeout)
        if isinstance(result, Exception):
            raise result
        return result

    def _receive_reply(self, timeout: float) -> object:
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self._kill_at_timeout)
        timer.start()
        try:
            message = pickle.load(self._reply_stream)
        except EOFError, pickle.UnpicklingError:
            exit_code = self._process.wait()
            raise WorkerTimeout if self._is_timed_out else WorkerCrash(f"exit code {exit_code}") from None
        finally:
            timer.cancel()
            timer.join()
        return pickle.loads(message)

    def _kill_at_timeout(self) -> None:
        self._is_timed_out = True
        self.kill()

    def kill(self) -> None:
        """Kill the process and its descendants."""
        if self.is_alive:
            _kill_process_tree(self._process.pid)
        self._process.wait()

    def release_resources(self) -> None:
        """Close the pipes of the killed process, and remove its temporary files."""
        self._directory.cleanup()
        with suppress(OSError):
            self._request_stream.close()
        self._reply_stream.close()


class WorkerPool:
    """Up to `size` workers, started on demand. Leaving the context kills them all."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._threads = ThreadPoolExecutor(size, thread_name_prefix="svmatlas-crosscheck")
        self._workers: list[Worker] = []
        self._idle_workers: list[Worker] = []
        self._lock = threading.RLock()
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        with self._lock:
            self._is_closed = True
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.release_resources()

    def start_workers(self) -> None:
        """Start the workers ahead of the first call, so that their imports overlap with other work."""
        with self._lock:
            self._idle_workers += [self._create_worker() for _ in range(self._size - len(self._workers))]

    def submit[T](self, call: Callable[[], T], timeout: float, queue_timeout: float = math.inf) -> Future[T]:
        """Queue `call`, which may wait for `queue_timeout` seconds and then run for `timeout` seconds.

        Its future may raise `QueueTimeout`, `TransferError`, `WorkerTimeout` or `WorkerCrash`.
        """
        return cast(Future[T], self._threads.submit(self._run_call, call, timeout, time.monotonic() + queue_timeout))

    def _create_worker(self) -> Worker:
        if self._is_closed:
            raise WorkerCrash("the pool is closed")
        self._workers.append(Worker())
        return self._workers[-1]

    def _run_call(self, call: Callable[[], object], timeout: float, start_deadline: float) -> object:
        if time.monotonic() > start_deadline:
            raise QueueTimeout
        try:
            payload = cloudpickle.dumps(call)
        except Exception as error:  # an object's __reduce__ may raise anything
            raise TransferError(repr(error)) from error
        with self._lock:
            worker = self._idle_workers.pop() if self._idle_workers else self._create_worker()
        try:
            return worker.run_call(payload, timeout)
        finally:
            if worker.is_alive:
                self._idle_workers.append(worker)


def _kill_process_tree(pid: int) -> None:
    """Kill the process `pid` and then its descendants. If it is the calling process, it goes last."""
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in sorted([root, *root.children(recursive=True)], key=lambda process: process.pid == os.getpid()):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def _send_message(stream: IO[bytes], message: bytes) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _read_requests(stream: IO[bytes], requests: queue.SimpleQueue[bytes]) -> None:
    """Queue the parent's messages. When its pipe closes, exit even in the middle of a call."""
    try:
        while True:
            requests.put(pickle.load(stream))
    finally:
        _kill_process_tree(os.getpid())


def serve_calls() -> None:
    """The worker's main loop. Each request gets two replies: an error in loading it or None, and then its result."""
    request_stream = os.fdopen(os.dup(0), "rb")
    reply_stream = os.fdopen(os.dup(1), "wb")
    null_device = os.open(os.devnull, os.O_RDWR)
    os.dup2(null_device, 0)
    os.dup2(null_device, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_requests, args=(request_stream, requests), daemon=True).start()
    import cvxpy  # noqa: F401  # outside every call's timeout

    while True:
        try:
            call = pickle.loads(requests.get())
        except Exception as error:
            _send_message(reply_stream, pickle.dumps(repr(error)))
            continue
        _send_message(reply_stream, pickle.dumps(None))
        try:
            reply = cloudpickle.dumps(call())
        except Exception as error:
            reply = cloudpickle.dumps(error)
        _send_message(reply_stream, reply)

"""Terminal output: reports, JSON, notices, errors and exit codes."""

import atexit
import gc
import io
import json
import math
import re
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import date, time, timedelta
from enum import IntEnum
from typing import Any, NoReturn

import click

from ..core.errors import Diagnostic, NoClassifier, NotCertifiedWarning, SvmAtlasError
from ..core.formatting import align_columns, show_progress_bar
from ..core.messages import MessagePart, Parameter, Remedy

type Record = dict[str, object]  # what --json prints
type TableRow = tuple[str, str]  # a name and its value

# Garbage collection during imports and at exit takes a third of a short run, so it is deferred.
_GC_THRESHOLD = 200_000
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


# The command-line equivalent of each `Parameter` or `Remedy`, by name, or by name and value.
_OPTION_BY_KEYWORD: dict[str | tuple[str, object], str] = {
    "allow_indefinite": "--allow-indefinite",
    "categorical": "--categorical",
    "cv": "--folds",
    ("day_first", True): "--day-first",
    ("day_first", False): "--month-first",
    "decimal": "--decimal",
    "delimiter": "--delimiter",
    "drop_missing": "--drop-missing",
    "drop_unseen": "--drop-unseen",
    "encoding": "--encoding",
    "exact_labels": "--exact-labels",
    ("header", True): "--header",
    ("header", False): "--no-header",
    "ignore": "--ignore",
    "impute": "--impute",
    "index_base": "--index-base",
    "keep": "--keep",
    "labeled": "--formulation enclosing_sphere",
    "metric": "--metric",
    "n_jobs": "--jobs",
    "picture": "--kind model",
    "rescale_features": "--standardize",
    "sheet": "--sheet",
    "skip_rows": "--skip-rows",
    "solver": "--solver",
    "target": "--target",
    "time_limit": "--time-limit",
    "uniqueness": "svmatlas solve --uniqueness",
}

# The equivalent of each flag of LIBSVM's svm-train.
_LIBSVM_FLAG_HINTS = {
    "-b": "--probability",
    "-c": "-C, with a capital letter",
    "-d": "--degree",
    "-e": "--tol",
    "-g": "--gamma",
    "-n": "--nu",
    "-r": "--coef0",
    "-s": "--formulation, with a name from `svmatlas list`",
    "-t": "--kernel, with linear, poly, rbf, sigmoid or precomputed",
    "-v": "--folds, in `svmatlas tune`",
    "-w": "--class-weight, as in --class-weight 1=5,-1=1",
}


class ExitCode(IntEnum):
    OK = 0
    NOT_CERTIFIED = 1
    USAGE_ERROR = 2
    NO_CLASSIFIER = 3
    INCONCLUSIVE = 4
    INTERRUPTED = 130


class ErrorHandlingGroup(click.Group):
    """Turns every expected failure into one message and an exit code."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def __call__(self, *args: Any, **options: Any) -> Any:
        gc.set_threshold(_GC_THRESHOLD)
        atexit.register(gc.freeze)
        return super().__call__(*args, **options)

    def main(self, *args: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # the console may not have α or ≤
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        ctx.meta["json"] = "--json" in ctx.args  # known before parsing, which may be what fails
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", NotCertifiedWarning)
                warnings.showwarning = _print_warning
                return super().invoke(ctx)
        except click.UsageError as error:
            hinted_error = _add_libsvm_hint(error)
            _print_json_error(ctx, hinted_error.format_message())
            raise hinted_error from None
        except SvmAtlasError as error:
            exit_code = ExitCode.NO_CLASSIFIER if isinstance(error, NoClassifier) else ExitCode.USAGE_ERROR
            _exit_with_error(ctx, _format_diagnostic(error), exit_code)
        except BrokenPipeError:
            raise  # click exits without a message
        except OSError as error:
            _exit_with_error(ctx, str(error), ExitCode.USAGE_ERROR)
        except MemoryError:
            _exit_with_error(
                ctx, "Out of memory. Use fewer rows or features, or the default solver.", ExitCode.USAGE_ERROR
            )
        except KeyboardInterrupt:
            _exit_with_error(ctx, "Interrupted.", ExitCode.INTERRUPTED)


def _add_libsvm_hint(error: click.UsageError) -> click.UsageError:
    """Return `error`, or for a flag of svm-train one that names the equivalent option."""
    if not isinstance(error, click.NoSuchOption) or error.option_name not in _LIBSVM_FLAG_HINTS:
        return error
    flag = error.option_name
    return click.UsageError(
        f"There is no option {flag}. For LIBSVM's {flag}, use {_LIBSVM_FLAG_HINTS[flag]}.", error.ctx
    )


def _print_warning(message: object, *_location: object, **_options: object) -> None:
    print_notice(f"Warning: {_format_diagnostic(message)}")


def _format_diagnostic(diagnostic: object) -> str:
    """Return the message of an error or a warning, with an option in place of each keyword that it names."""
    return diagnostic.format_message(_format_part) if isinstance(diagnostic, Diagnostic) else str(diagnostic)


def _format_part(part: MessagePart) -> str:
    if not isinstance(part, Parameter | Remedy):
        return str(part)
    value = part.value if isinstance(part, Remedy) else None
    option = _OPTION_BY_KEYWORD.get((part.name, value), _OPTION_BY_KEYWORD.get(part.name))
    if option is None:
        return str(part)
    usage = option if value is None or isinstance(value, bool) else f"{option} {value}"
    has_own_wording = isinstance(part, Remedy) and part.text is not None
    return f"{part} ({usage})" if has_own_wording else usage


def _exit_with_error(ctx: click.Context, message: str, exit_code: ExitCode) -> NoReturn:
    print_notice(f"Error: {message}")
    _print_json_error(ctx, message)
    ctx.exit(exit_code)


def _print_json_error(ctx: click.Context, message: str) -> None:
    if ctx.meta["json"]:
        with suppress(OSError):
            click.echo(json.dumps({"error": message}))


def get_exit_code(status: str) -> ExitCode:
    if status in ("infeasible", "unbounded"):
        return ExitCode.NO_CLASSIFIER
    return ExitCode.OK if status in ("optimal", "stationary") else ExitCode.NOT_CERTIFIED


def escape_control_characters(text: str) -> str:
    """Return `text` without the characters by which a label or a file name could control the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_notice(text: str) -> None:
    """Print `text` to standard error."""
    click.echo(escape_control_characters(text), err=True)


def print_result_and_exit(record: Mapping[str, object], text: str, exit_code: ExitCode = ExitCode.OK) -> NoReturn:
    """Print `text`, or `record` as one JSON object under --json, and exit."""
    ctx = click.get_current_context()
    if ctx.meta.get("json"):
        click.echo(json.dumps(_to_json_value(record), allow_nan=False))
    else:
        click.echo(escape_control_characters(text))
    ctx.exit(exit_code)


def _to_json_value(value: object) -> object:
    """Convert arrays to lists, and infinity and NaN, which JSON lacks, to None."""
    import numpy as np

    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, date | time | timedelta):  # a worksheet's cell
        return str(value)
    if isinstance(value, Mapping):
        return {str(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_columns(rows: Sequence[Sequence[object]], alignments: str = "") -> str:
    """Return `rows` as aligned columns, with each cell on one line. `alignments` has a < or > for each column."""
    cells = [[escape_control_characters(str(cell)).replace("\n", "\\n") for cell in row] for row in rows]
    return "\n".join(align_columns(cells, alignments))


def is_terminal() -> bool:
    return sys.stderr.isatty()


@contextmanager
def show_progress(activity: str) -> Iterator[None]:
    """Show an indeterminate progress bar, if standard error is a terminal."""
    with show_progress_bar(activity, transient=True) if is_terminal() else nullcontext():
        yield


def announce_compilation() -> None:
    """For the rest of the command, print a notice at numba's first cache miss."""
    from numba.core import event

    class CompilationListener(event.Listener):  # type: ignore[misc]
        is_printed = False

        def on_start(self, _: object) -> None:
            if not self.is_printed:
                self.is_printed = True
                print_notice("Compiling the solver for this kind of problem. Later runs reuse it.")

        def on_end(self, _: object) -> None:
            pass

    click.get_current_context().with_resource(event.install_listener("numba:compile", CompilationListener()))

"""Turn a worker's reply, which may be hostile, into a value or an error."""

import re
import signal
from dataclasses import dataclass
from typing import Any

from ._backends.worker import Reply
from ._errors import (
    CodeError,
    LimitExceeded,
    OutOfMemory,
    ResultTooLarge,
    SandboxCrash,
    SandboxTimeout,
    UnsupportedValue,
)
from ._limits import MB, Limits
from ._wire.blob import Blob, Bytes
from ._wire.decode import decode
from ._wire.message import Reader, TooLarge

_KILLED = -9
_LONGEST_TEXT = 2000
_MOST_FRAMES = 12
# Terminal escapes, and halves of characters that no encoder accepts.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


@dataclass(frozen=True)
class Outcome:
    """`device` is "cpu" or "cuda:N". `seconds` leaves out any wait for a worker."""

    value: Any
    printed: str
    backend: str
    seconds: float
    device: str


def printed_text(reply: Reply) -> str:
    text = _UNPRINTABLE.sub("", reply.printed.tobytes().decode(errors="replace"))
    return f"{text}\n[output cut]" if reply.cut else text


def value_of(reply: Reply, inputs: list[Blob], sources: dict[str, str], limits: Limits) -> Any:
    printed = printed_text(reply)
    match _report(reply, inputs, limits):
        case ("value", value):
            return value
        case ("error", str(kind), str(text), list(frames)):
            raise _code_error(kind, text, frames, sources, printed)
        case ("unsupported", str(text)):
            raise UnsupportedValue(f"The result cannot be returned. {_clean(text)}", printed)
        case ("too large",):
            raise ResultTooLarge(f"The result is larger than {limits.result_mb} MB.", printed)
        case ("memory",):
            raise OutOfMemory(f"The program needed more than {limits.memory_mb} MB.", printed)
    raise SandboxCrash("The program left no readable result.", printed)


def _report(reply: Reply, inputs: list[Blob], limits: Limits) -> Any:
    printed = printed_text(reply)
    if reply.stopped == "seconds":
        raise SandboxTimeout(f"The program ran for more than {limits.seconds:g} s.", printed)
    if reply.stopped == "threads":
        raise LimitExceeded(f"The program started more than {limits.threads} threads.", printed)
    if reply.stopped == "scratch_mb":
        raise LimitExceeded(f"The program wrote more than {limits.scratch_mb} MB.", printed)
    if reply.stopped == "memory_mb" or reply.status == _KILLED:
        return ("memory",)
    if reply.status != 0 or not len(reply.result):
        raise SandboxCrash(f"The program {_ending(reply.status)} before it returned.", printed)

    def read_table(number: int, start: int, stop: int) -> Bytes:
        if not 0 < number < len(inputs) or stop > inputs[number].size:
            raise ValueError("a buffer lies outside its table")
        return inputs[number].copy_of(start, stop)

    try:
        return decode(Reader(reply.result, limits.result_mb * MB, read_table))
    except TooLarge:
        return ("too large",)
    except Exception:
        return None


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {int(number): number.name for number in signal.Signals}
    return f"was ended by signal {names.get(-status, -status)}"


def _code_error(
    kind: str, text: str, frames: list[Any], sources: dict[str, str], printed: str
) -> CodeError:
    """Source lines come from the host's own copy of the code."""
    places = []
    shown: list[str] = []
    for frame in frames[-_MOST_FRAMES:]:
        match frame:
            case (str(module), int(line), str(function)) if module in sources and 0 < line < 1e9:
                code = "".join(re.split("\r\n|\r|\n", sources[module])[line - 1 : line]).strip()
                places.append((module, line))
                entry = f"{module}, line {line}, in {_clean(function, 80)}\n    {_clean(code, 200)}"
                if shown[-1:] != [entry]:
                    shown.append(entry)
    kind = _clean(kind, 80)
    summary = f"{kind}: {_clean(text)}" if text else kind
    return CodeError("\n".join([*shown, summary]), printed, kind, places)


def _clean(text: str, longest: int = _LONGEST_TEXT) -> str:
    return _UNPRINTABLE.sub("", text[:longest])

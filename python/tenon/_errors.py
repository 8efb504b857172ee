"""The exceptions, and how the C API's statuses become them."""

import threading


class Error(Exception):
    """Its message gives the cause, and on further lines any remedy."""

    __module__ = "tenon"


class InputError(Error, ValueError):
    """The model, the engine, the data or an option is at fault."""

    __module__ = "tenon"


class DeviceError(Error, RuntimeError):
    """The device is missing, has failed, or is out of memory."""

    __module__ = "tenon"


class TenonWarning(UserWarning):
    """What the command would print as a warning."""

    __module__ = "tenon"


_BY_STATUS: dict[int, type[Exception]] = {
    2: InputError,
    3: DeviceError,
    5: MemoryError,
    7: InputError,
}
_operator = threading.local()


def refusal(cause: str, remedy: str) -> InputError:
    return InputError(f"{cause}\n  {remedy}")


def describe_failure(error: BaseException) -> str:
    """For the host, of what an operator raised. The error that follows gets it as its cause."""
    message = f"{type(error).__name__}: {error}"
    _operator.failure = message, error
    return message


def for_status(status: int, message: str) -> BaseException:
    error = _BY_STATUS.get(status, Error)(message)
    told, cause = vars(_operator).pop("failure", ("", None))
    if isinstance(cause, BaseException) and told.partition("\n")[0] in message:
        if not isinstance(cause, Exception):
            return cause  # Such as Ctrl-C within a kernel.
        error.__cause__ = cause
    return error

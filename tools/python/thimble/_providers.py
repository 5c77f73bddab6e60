"""Devices, under the names of ONNX Runtime's execution providers."""

import warnings
from collections.abc import Mapping, Sequence

from thimble import _core
from thimble._options import refuse
from thimble.errors import FailedPrecondition, InvalidArgument

CPU = "CPUExecutionProvider"
OPENCL = "OpenCLExecutionProvider"
KNOWN_OPTIONS = {CPU: {"use_arena"}, OPENCL: {"device_id"}}

ProviderOptions = Mapping[str, object]
Providers = Sequence[str | tuple[str, ProviderOptions]]


def get_all_providers() -> list[str]:
    return [CPU, OPENCL]


def get_available_providers() -> list[str]:
    """The CPU's, and then OpenCL's if this process can use a device."""
    try:
        return [CPU, OPENCL] if len(_core.list_devices()) > 1 else [CPU]
    except FailedPrecondition:  # In a forked child.
        return [CPU]


def get_device() -> str:
    """Where a session runs by default."""
    return "CPU"


def with_options(
    providers: Providers, options: Sequence[ProviderOptions] | None
) -> list[tuple[str, ProviderOptions]]:
    if isinstance(providers, str):
        raise TypeError("expected a list of providers, but got a string")
    if not options:
        return [(each, {}) if isinstance(each, str) else each for each in providers]
    names = [each for each in providers if isinstance(each, str)]
    if not len(names) == len(providers) == len(options):
        raise InvalidArgument("provider_options needs one entry for each name in providers")
    return list(zip(names, options, strict=True))


def choose(
    providers: Providers | None, provider_options: Sequence[ProviderOptions] | None
) -> tuple[str, dict[str, dict[str, str]]]:
    """The device of the first provider that is available, and the providers then in use."""
    for name, options in with_options(providers or [], provider_options):
        if name != CPU and (name != OPENCL or name not in get_available_providers()):
            warnings.warn(f"the provider {name!r} is not available, and is skipped", stacklevel=4)
            continue
        if unknown := set(options) - KNOWN_OPTIONS[name]:
            refuse(f"the option {min(unknown)!r} of {name}")
        if name == CPU:
            break
        index = str(options.get("device_id", 0))
        return f"opencl:{index}", {OPENCL: {"device_id": index}, CPU: {}}
    return "cpu", {CPU: {}}

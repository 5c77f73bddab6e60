"""InferenceSession, as ONNX Runtime's users know it."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from thimble import _core
from thimble._io_binding import IOBinding
from thimble._options import RunOptions, SessionOptions
from thimble._providers import ProviderOptions, Providers, choose
from thimble.errors import Error


def check_not_terminated(options: RunOptions) -> None:
    if options.terminate:
        raise Error("the run was not started, since its options say to terminate")


class InferenceSession:
    """Runs an ONNX model, from any number of threads.

    It compiles the model at once, unless that needs the inputs of a run. `memory_budget` is a size
    such as "64MiB", `max_dims` bounds symbolic dimensions, and `spill_dir` is where a budget swaps.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | _core.Model,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
        *,
        memory_budget: int | str | None = None,
        max_dims: Mapping[str, int] | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        disabled_optimizers: object = None,
        enable_fallback: object = None,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self._options._check()
        self._model = _core.Model(path_or_bytes)
        self._metadata = self._model.metadata
        self._memory_budget = memory_budget
        self._max_dims = dict(max_dims or {})
        self._spill_dir = spill_dir
        self._open(providers, provider_options)

    def _open(self, providers: Providers | None, options: Sequence[ProviderOptions] | None) -> None:
        device, in_use = choose(providers, options)
        symbols = {size for port in self._metadata.inputs for size in port.shape}
        compile_options = _core.CompileOptions(
            device=device,
            dims={name: size for name, size in self._options._dims.items() if name in symbols},
            max_dims=self._max_dims,
            memory_budget=self._memory_budget,
            spill_dir=self._spill_dir,
        )
        threads = self._options.intra_op_num_threads
        session = _core.Session(self._model, compile_options, threads=threads)
        session.prepare()
        self._session, self._providers = session, in_use

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Gives the outputs of these names, or with None all of them, as arrays to keep."""
        if run_options is not None:
            check_not_terminated(run_options)
        return self._session.run(output_names, input_feed)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if run_options is not None:
            check_not_terminated(run_options)
        iobinding._run()

    def get_inputs(self) -> list[_core.NodeArg]:
        return self._metadata.inputs

    def get_outputs(self) -> list[_core.NodeArg]:
        return self._metadata.outputs

    def get_overridable_initializers(self) -> list[_core.NodeArg]:
        """There are none: every initializer is compiled in."""
        return []

    def get_modelmeta(self) -> _core.ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[ProviderOptions] | None = None,
    ) -> None:
        """Compiles the model for another device."""
        self._open(providers, provider_options)

    def disable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried again on another device."""

    def enable_fallback(self) -> None:
        """Has no effect, as disable_fallback."""

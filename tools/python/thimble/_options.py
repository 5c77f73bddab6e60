"""ONNX Runtime's options. One without a meaning here is ignored only where that is harmless."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NoReturn

from thimble.errors import InvalidArgument, Unimplemented


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


# The starts of the keys that only tune speed or memory.
HARMLESS_SESSION_ENTRIES = (
    "mlas.",
    "optimization.disable_specified_optimizers",
    "session.disable_prepacking",
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op",
    "session.intra_op",
    "session.set_denormal_as_zero",
    "session.use_device_allocator_for_initializers",
    "session.use_env_allocators",
)
HARMLESS_RUN_ENTRIES = ("disable_synchronize_execution_providers", "memory.")


def refuse(what: str, instead: str = "") -> NoReturn:
    raise Unimplemented(f"{what} is not supported" + (f"; {instead}" if instead else ""))


def look_up(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgument(f"the configuration has no entry {key!r}")
    return entries[key]


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """What an InferenceSession is made with."""

    intra_op_num_threads: int = 0
    """The threads of each run. 0 stands for the cores that this process may use."""

    # A session refuses these, since the files that they promise would not appear.
    enable_profiling: bool = False
    optimized_model_filepath: str = ""

    # These have no effect.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    profile_file_prefix: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Fixes a symbolic dimension, if the model has one of that name."""
        self._dims[name] = value

    def add_session_config_entry(self, key: str, value: str) -> None:
        is_default_format = (key, value) == ("session.load_model_format", "ONNX")
        if not key.startswith(HARMLESS_SESSION_ENTRIES) and not is_default_format:
            refuse(f"the configuration entry {key!r}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return look_up(self._entries, key)

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> NoReturn:
        refuse("fixing a dimension by its denotation", "fix it by its name")

    def add_initializer(self, name: str, value: object) -> NoReturn:
        refuse("replacing an initializer", "change it in the model")

    def add_external_initializers(self, names: object, values: object) -> NoReturn:
        refuse("replacing initializers", "change them in the model")

    def register_custom_ops_library(self, path: str) -> NoReturn:
        refuse("a library of custom ops")

    def _check(self) -> None:
        if self.enable_profiling:
            refuse("enable_profiling", "use `thimble run --profile`, or a Runner's profile")
        if self.optimized_model_filepath:
            refuse("optimized_model_filepath", "`thimble compile` exports a compiled model")


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """What one run is given."""

    terminate: bool = False
    """Makes the runs that start with these options fail. A run under way goes on."""

    # These have no effect.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        if not key.startswith(HARMLESS_RUN_ENTRIES):
            refuse(f"the configuration entry {key!r}")
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return look_up(self._entries, key)

    def add_active_adapter(self, adapter: object) -> NoReturn:
        refuse("an adapter", "merge it into the model")


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Thimble logs nothing."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: Thimble logs nothing."""


def disable_telemetry_events() -> None:
    """Has no effect: Thimble sends nothing."""

"""The settings of a training run, which PyTorch and Thimble both follow."""

from dataclasses import asdict, dataclass, field


@dataclass
class Settings:
    batch: int
    lr: float
    steps: int = 10
    loss: str = "cross-entropy"
    optimizer: str = "sgd"
    momentum: float = 0.0
    weight_decay: float = 0.0
    clip_norm: float | None = None
    # The batches that make up one step.
    accumulate: int = 1
    warmup_steps: int = 0
    schedule: str = "constant"
    ignore_index: int | None = None
    # Shell patterns for the names of weights.
    freeze: list[str] = field(default_factory=list)

    def flags(self) -> list[str]:
        """For `thimble train`, whose flags the fields are named after."""
        return [
            f"--{name.replace('_', '-')}={item}"
            for name, value in asdict(self).items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]

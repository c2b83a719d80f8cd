"""The result of a fine-tuning run."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

Verdict = Literal["adopted", "rejected", "skipped", "failed"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


@dataclass
class Outcome:
    verdict: Verdict
    weights: bytes = b""  # serialized; empty unless adopted
    trained_until: float = 0  # epoch seconds of the latest slot that the weights were trained on
    report: dict[str, Any] = field(default_factory=dict)

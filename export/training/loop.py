"""The training loop: seeded, saved after every epoch, and on a GPU if there is one."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...errors import Conflict, EdgeCLError
from ...inputs.numbers import whole_number
from . import checkpoint
from .checkpoint import Checkpoint, Description
from .networks import Network

WARM_UP, LEAST_WARM_UP_STEPS = 0.03, 20


class Step(NamedTuple):
    done: int
    total: int
    epoch: int
    loss: float  # the epoch's mean so far
    saved: bool  # the epoch has ended


Progress = Callable[[Step], object]


@dataclass(frozen=True)
class Run:
    """How to train. The same run again goes on from its checkpoint, to the same result."""

    checkpoint: Path
    epochs: int
    seed: int = 0
    bfloat16: bool = False  # faster where the processor has it, far slower where not
    progress: Progress | None = None  # raise in it to stop

    def __post_init__(self) -> None:
        whole_number(self.epochs, "epochs", 1, 100_000)
        whole_number(self.seed, "the seed", 0, 2**32 - 1)


class Objective(nn.Module):
    """A network with all that trains it. Called with a batch, it gives the loss."""

    batch_size: int

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network, self.module = network, network.module

    def optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError

    def settings(self) -> dict[str, object]:
        """What else a checkpoint must agree in."""
        return {}

    def after_step(self) -> None:
        pass


def fit(objective: Objective, run: Run, data: tuple[Tensor, ...]) -> list[float]:
    """Train in place, and give each epoch's loss. `data` is uint8 pixels, then any labels."""
    description = Description(
        architecture=objective.network.architecture,
        preprocessing=asdict(objective.network.preprocessing),
        objective=type(objective).__name__,
        settings=objective.settings(),
        images=digest(data),
        epochs=run.epochs,
        seed=run.seed,
    )
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    objective.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimizer = objective.optimizer()
    peaks = [group["lr"] for group in optimizer.param_groups]

    def save() -> None:
        state = Checkpoint(
            format=checkpoint.FORMAT,
            description=description,
            losses=losses,
            objective=objective.state_dict(),
            optimizer=optimizer.state_dict(),
        )
        checkpoint.save(run.checkpoint, state)

    losses: list[float] = []
    if run.checkpoint.exists():
        losses = _resume(run.checkpoint, description, objective, optimizer)
    else:
        save()  # If it cannot be written, say so now.
    batches = max(len(data[0]) // objective.batch_size, 1)
    total = run.epochs * batches
    for epoch in range(len(losses), run.epochs):
        summed = 0.0
        with seeded(run.seed, epoch + 1):
            order = torch.randperm(len(data[0])).tensor_split(batches)
            for step, rows in enumerate(order, epoch * batches):
                for group, peak in zip(optimizer.param_groups, peaks, strict=True):
                    group["lr"] = peak * _pace(step + 0.5, total)
                pixels, *labels = (part[rows].to(device) for part in data)
                with torch.autocast(device.type, torch.bfloat16, run.bfloat16):
                    loss = objective(pixels.permute(0, 3, 1, 2) / 255, *labels)
                if not math.isfinite(value := loss.item()):
                    raise EdgeCLError(f"training diverged in epoch {epoch + 1}; try another seed")
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                objective.after_step()
                summed += value
                taken = step % batches + 1
                if taken == batches:
                    losses.append(summed / batches)
                    save()
                if run.progress:
                    run.progress(Step(step + 1, total, epoch + 1, summed / taken, taken == batches))
    objective.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    return losses


@contextmanager
def seeded(seed: int, stage: int = 0) -> Iterator[None]:
    """Each epoch has its own stream, so a resumed run draws what an unbroken one does."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(int(digest([torch.tensor([seed, stage])])[:8], 16))
        yield


def digest(tensors: Iterable[Tensor]) -> str:
    hashed = hashlib.sha256()
    for tensor in tensors:
        hashed.update(tensor.contiguous().view(-1).numpy().data)
    return hashed.hexdigest()[:32]


def _pace(step: float, total: int) -> float:
    warmth = min(step / max(WARM_UP * total, LEAST_WARM_UP_STEPS), 1.0)
    return warmth * (1 + math.cos(math.pi * step / total)) / 2


def _resume(
    path: Path, description: Description, objective: Objective, optimizer: torch.optim.Optimizer
) -> list[float]:
    saved = checkpoint.load(path)
    before, now = (
        {**d, **d["settings"], "settings": None} for d in (saved["description"], description)
    )
    if others := [name for name, value in now.items() if before.get(name) != value]:
        raise Conflict(
            f"{str(path)!r} is the checkpoint of another run (it differs in: {', '.join(others)}); "
            "choose another output name, or delete it to start afresh"
        )
    objective.load_state_dict(saved["objective"])
    optimizer.load_state_dict(saved["optimizer"])
    return saved["losses"]

"""What the checks of every kind share."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any


def require(holds: object, cause: str) -> None:
    if not holds:
        raise AssertionError(cause)


def seeded(run: Callable[[], Any]) -> Any:
    import torch

    torch.manual_seed(0)
    with torch.no_grad():
        return [tensor.numpy() for tensor in run()]


def random_pixels(size: int) -> Any:
    import torch

    return torch.randint(256, (3, size, size, 3), dtype=torch.uint8)


@singledispatch
def exercise(component: Any) -> Any:
    """Use the component as a run would, and return what it gave."""
    raise AssertionError(f"{type(component).__name__} implements none of the contracts in gazeflow.api")

"""The options of a component that wraps a timm model."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from gazeflow.plugin.options import Options

# timm also takes `hf-hub:` and `local-dir:` sources, through which a stored model could make it fetch or run things.
TimmName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Pretrained(Options):
    pretrained: bool = True
    """Start from the model's published weights, downloaded once. False starts from random ones."""
    weights: Path | None = None
    """A local `.safetensors` file to use in place of the download."""

    @field_validator("weights")
    @classmethod
    def _no_pickles(cls, path: Path | None) -> Path | None:
        if path and path.suffix != ".safetensors":
            raise ValueError("must be a .safetensors file, since loading other formats can run code")
        return path


def as_stored(backbone: Options) -> dict[str, Any]:
    """Its options for a stored model, which holds its own weights and so names no file of them."""
    return backbone.as_dict() | ({"weights": None} if isinstance(backbone, Pretrained) else {})

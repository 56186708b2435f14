"""The description of a decoder, which is all that is needed to build one."""

from collections.abc import Iterator

from pydantic import Field

from gazeflow.ego.contracts import EgoHead, EgoInput, Glf, LayerComponent, Mask, Reach, TemporalBlock
from gazeflow.ego.nets.heads import LinearHead
from gazeflow.plugin.options import Options


class DecoderSize(Options):
    """Shared by all temporal blocks, so that changing the block changes nothing else. The defaults are the paper's."""

    width: int = Field(default=384, ge=8, le=4096)
    """Channels of a token."""
    layers: int = Field(default=6, ge=1, le=64)
    """Temporal blocks."""
    heads: int = Field(default=6, ge=1)
    """Attention heads."""
    context: int = Field(default=8, ge=1, le=256)
    """The frames that a layer sees, the present included."""


class Architecture(Options):
    temporal: TemporalBlock
    mask: Mask
    glf: Glf
    head: EgoHead = LinearHead()
    decoder: DecoderSize
    inputs: list[EgoInput] = []

    def layers(self) -> list[tuple[LayerComponent, Reach]]:
        """Each temporal block and then the GLF, with what the mask lets it read."""
        components: list[LayerComponent] = [*[self.temporal] * self.decoder.layers, self.glf]
        mixing = sum(component.mixes_time for component in components)
        reaches = (self._reach(layer, mixing) for layer in range(mixing))
        return [(component, next(reaches) if component.mixes_time else Reach()) for component in components]

    def _reach(self, layer: int, layers: int) -> Reach:
        reach = self.mask.reach(layer, layers, self.decoder.context)
        if not isinstance(reach, Reach) or min(reach.past, default=1) != 0 or reach.future < 0:
            raise self.mask.fault(
                f"returned {reach}. A Reach's past must hold 0, and a negative lag would read the future."
            )
        return Reach(tuple(sorted(set(reach.past))), reach.future)

    @property
    def horizon(self) -> int:
        """The most future frames that one layer of the teacher reads."""
        return max(reach.future for _, reach in self.layers())

    @property
    def future(self) -> int:
        """The future frames that reach the teacher's answer, through all layers."""
        return sum(reach.future for _, reach in self.layers())

    @property
    def past(self) -> int:
        """The past frames that reach an answer. What a recurrent part keeps for longer is taken to have faded."""
        inputs = (self.decoder.context if each.reads == "heatmaps" else each.frames - 1 for each in self.inputs)
        return sum(max(reach.past) for _, reach in self.layers()) + sum(inputs)

    @property
    def reads(self) -> set[str]:
        return {each.reads for each in self.inputs}

    def conflicts(self) -> Iterator[tuple[str, str]]:
        if self.decoder.width % (2 * self.decoder.heads):
            yield "decoder.heads", f"the width, {self.decoder.width}, must be an even multiple of the heads"
        if not self.horizon and any(self._reach(layer, 2).future for layer in (0, 1)):
            yield (
                "mask",
                f"'{self.mask.name}' looks ahead, and neither temporal '{self.temporal.name}' nor glf "
                f"'{self.glf.name}' reads another frame. Use `mask: causal`.",
            )
        reasons = {(part.kind, part.name, part.refuses(reach)): None for part, reach in self.layers()}
        for kind, name, reason in reasons:
            if reason:
                yield kind, f"'{name}' cannot honour the mask '{self.mask.name}': {reason}"

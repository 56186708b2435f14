"""Stores an exported network's weights in 16 bits."""

from pathlib import Path

import numpy as np

_FEWEST_VALUES = 1024


def halve(path: Path) -> None:
    """In place. ONNX Runtime turns them back into float32 as it loads the file, so it runs as fast as before."""
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load(path)
    for tensor in model.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size >= _FEWEST_VALUES and np.abs(values).max() < 6e4:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}_half"))
            model.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    onnx.save(model, path)

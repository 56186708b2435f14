"""The face mesh graphs of MediaPipe 0.10.14, run on the caller's thread."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

_FINDER = """
input_stream: "image" output_stream: "landmarks"
input_side_packet: "with_attention" input_side_packet: "num_faces" input_side_packet: "use_prev_landmarks"
node {
  calculator: "FaceLandmarkFrontCpu" input_side_packet: "WITH_ATTENTION:with_attention"
  input_side_packet: "NUM_FACES:num_faces" input_side_packet: "USE_PREV_LANDMARKS:use_prev_landmarks"
  input_stream: "IMAGE:image" output_stream: "LANDMARKS:landmarks"
}
"""
_FOLLOWER = """
input_stream: "image" input_stream: "region" input_side_packet: "with_attention" output_stream: "landmarks"
node {
  calculator: "FaceLandmarkCpu" input_side_packet: "WITH_ATTENTION:with_attention"
  input_stream: "IMAGE:image" input_stream: "ROI:region" output_stream: "LANDMARKS:landmarks"
}
"""
_POINT = np.dtype([("head", "u2"), ("xyz", [("tag", "u1"), ("value", "<f4")], 3)])
"""A landmark in protobuf's wire format. Reading 1,434 attributes one by one takes a twentieth of a frame's time."""


def _bindings() -> Any:
    """Importing the whole package also loads Matplotlib and audio, for half a second. That waits until it is used."""
    if "mediapipe" not in sys.modules and (spec := find_spec("mediapipe")) and (loader := spec.loader):
        package: Any = module_from_spec(spec)

        def load_the_rest(name: str) -> Any:
            del package.__getattr__
            loader.exec_module(package)
            return getattr(package, name)

        package.__getattr__, sys.modules["mediapipe"] = load_the_rest, package
    bindings = import_module("mediapipe.python")
    bindings.resource_util.set_resource_dir(str(Path(bindings.__path__[0]).parents[1]))
    return bindings


def _started(config: str, side: dict[str, Any]) -> Callable[..., list[Any]]:
    bindings, times, packets = _bindings(), count(), list[Any]()
    graph = bindings.CalculatorGraph(graph_config=f'{config} executor {{ type: "ApplicationThreadExecutor" }}')
    graph.observe_output_stream("landmarks", lambda _, packet: packets.append(packet))
    graph.start_run(side | {"with_attention": bindings.packet_creator.create_bool(True)})

    def run(image: np.ndarray, **others: Any) -> list[Any]:
        now, frame = (
            next(times),
            bindings.packet_creator.create_image_frame(image, image_format=bindings.ImageFormat.SRGB),
        )
        packets.clear()
        for name, packet in {"image": frame, **others}.items():
            graph.add_packet_to_input_stream(name, packet.at(now))
        graph.wait_until_idle()
        return packets

    return run


def _getters() -> Any:
    """These give a message's bytes. The public ones parse them, through a call that protobuf warns about."""
    return import_module("mediapipe.python._framework_bindings")._packet_getter


def _points(message: bytes) -> np.ndarray:
    return np.frombuffer(message, _POINT)["xyz"]["value"]


def finder(most: int) -> Callable[[np.ndarray], list[np.ndarray]]:
    """From an image to each face's (478, 3) points, as shares of the image."""
    bindings = _bindings()
    create = bindings.packet_creator
    side = {"num_faces": create.create_int(most), "use_prev_landmarks": create.create_bool(False)}
    run, messages = _started(_FINDER, side), _getters()._get_serialized_proto_list
    return lambda image: [_points(face) for found in run(image) for face in messages(found)]


def follower() -> Callable[..., list[np.ndarray]]:
    """Likewise, with no search: for the one face in a region, given as MediaPipe's NormalizedRect takes it."""
    bindings = _bindings()
    from mediapipe.framework.formats.rect_pb2 import NormalizedRect

    run, message = _started(_FOLLOWER, {}), _getters()._get_serialized_proto

    def follow(image: np.ndarray, **region: float) -> list[np.ndarray]:
        found = run(image, region=bindings.packet_creator.create_proto(NormalizedRect(**region)))
        return [_points(message(face)) for face in found]

    return follow

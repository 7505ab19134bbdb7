"""A client for an export in TensorFlow Serving, with the interface of `snp_tf.load`."""

import io
from urllib.parse import urlsplit

import numpy as np
from PIL import Image

from export.transports import Grpc, Rest, Transport
from snp_tf.inference.predictor import OUTCOMES, Arrays, Predictor
from snp_tf.support.errors import UserError

# The max_batch_size of configs/batching.config, above which the server refuses a request.
_ROWS_A_REQUEST = 64


def connect(
    address: str, name: str = "snp", version: int | None = None, timeout: float = 30.0
) -> Client:
    """`address` is like "http://localhost:8501", "grpc://localhost:8500" or "unix:///a/socket".

    The client keeps to one `version`, by default the newest, because states belong to one.
    """
    transports: dict = {"http": Rest, "https": Rest, "grpc": Grpc, "unix": Grpc}
    if (scheme := urlsplit(address).scheme) not in transports:
        raise UserError(f"The address {address!r} must begin with {'://, '.join(transports)}://.")
    return Client(transports[scheme](address, name, version, timeout))


class Client(Predictor):
    """Over REST, pictures travel as PNG, so their `mean` is rounded to 8 bits."""

    def __init__(self, transport: Transport) -> None:
        self._transport, self.version = transport, transport.version
        if not {"start", "step", "render", "fork"} <= transport.signatures.keys():
            raise UserError("The server's model cannot stream. Export its run with this snp-tf.")
        inputs = transport.signatures["step"]["inputs"]
        shapes = {"x": inputs["context_x"][2:], "y": inputs["context_y"][2:]}
        shapes["action"] = inputs.get("action", (-1, 0))[1:]
        super().__init__(self._in_parts, shapes, transport.signatures.keys())

    def _in_parts(self, name: str, inputs: Arrays) -> Arrays:
        replies = [
            self._request(name, {k: a[row : row + _ROWS_A_REQUEST] for k, a in inputs.items()})
            for row in range(0, max(map(len, inputs.values())), _ROWS_A_REQUEST)
        ]
        return {key: np.concatenate([reply[key] for reply in replies]) for key in replies[0]}

    def _request(self, name: str, inputs: Arrays) -> Arrays:
        if name in ("tracks", "current_tracks"):
            return self._request_tracks(name, inputs)
        if name == "rollout":
            name, inputs = self._as_rollout(inputs)
        outputs = self._send(name, inputs)
        # A batching server returns the steps and queries of the largest request that it merged.
        for key in outputs.keys() - {"state", "action"}:
            asked = inputs["query_x"].shape[: -2 if key in OUTCOMES else -1]
            outputs[key] = outputs[key][tuple(map(slice, asked))]
        if (files := outputs.pop("image_bytes", None)) is not None:
            pictures = np.array([Image.open(io.BytesIO(file)) for file in files.flat])
            outputs["mean"] = pictures.reshape(*files.shape, *self.shapes["y"]) / np.float32(255)
        return outputs

    def _request_tracks(self, name: str, inputs: Arrays) -> Arrays:
        """Each row is sent with one sample, which is then its own mean."""
        if name == "tracks":
            leading = inputs["context_count"].shape
            request = _with_length(inputs) | {"seed": inputs["seed"][:, None]}
        else:
            leading, request = inputs["state"].shape[:1], {"state": inputs["state"][:, None]}
        outputs = self._send(name, request | {"sample_count": np.ones(leading[0], np.int32)})
        return {
            key.removesuffix("_mean"): array[tuple(map(slice, leading))]
            for key, array in outputs.items()
            if key.endswith("_mean")
        }

    def _send(self, signature: str, inputs: Arrays) -> Arrays:
        if self._transport.prefers_png and f"{signature}_png" in self._transport.signatures:
            return self._transport.predict(f"{signature}_png", _with_png_files(inputs))
        return self._transport.predict(signature, inputs)

    def _as_rollout(self, inputs: Arrays) -> tuple[str, Arrays]:
        """A signature and inputs whose state does not depend on how the server pads them."""
        if "rollout" not in self._transport.signatures:
            return "serving_default", _with_spare_slot(inputs)
        return "rollout", _with_length(inputs)


def _with_length(inputs: Arrays) -> Arrays:
    rows, steps = inputs["context_count"].shape
    return inputs | {"length": np.full(rows, steps, np.int32)}


def _with_png_files(inputs: Arrays) -> Arrays:
    if "context_y" not in inputs:
        return inputs
    pictures, count = inputs["context_y"], inputs["context_count"]
    files = np.full(pictures.shape[:-3], b"", object)
    for slot in zip(*np.nonzero(np.arange(pictures.shape[-4]) < count[..., None]), strict=True):
        Image.fromarray(pictures[slot]).save(file := io.BytesIO(), "PNG", compress_level=1)
        files[slot] = file.getvalue()
    return inputs | {"context_y": files}


def _with_spare_slot(inputs: Arrays) -> Arrays:
    """An export of format 1 takes a step for padding if it only repeats the first numbers.

    An unused slot that is unlike the first prevents that.
    """
    x, y = inputs["context_x"], inputs["context_y"]
    return inputs | {
        "context_x": np.concatenate([x, np.where(x[:, :, :1] == 0, 1, 0).astype(x.dtype)], 2),
        "context_y": np.concatenate([y, np.zeros_like(y[:, :, :1])], 2),
    }

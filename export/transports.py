"""TensorFlow Serving's two protocols. REST needs neither TensorFlow nor the `serving` extra."""

import base64
import json
from typing import Any, Protocol
from urllib.parse import quote, urlsplit

import numpy as np
import requests
from google.protobuf.json_format import MessageToDict

from snp_tf.inference.predictor import Arrays
from snp_tf.support.errors import UserError, refusal

# Signature -> "inputs" or "outputs" -> tensor -> shape, with -1 for an open size.
Shapes = dict[str, dict[str, dict[str, tuple[int, ...]]]]


class Transport(Protocol):
    """A refused request raises `UserError`, and any other failure `ConnectionError`."""

    version: int
    signatures: Shapes
    prefers_png: bool

    def predict(self, signature: str, inputs: Arrays) -> Arrays:
        """Strings are bytes in arrays of objects."""


class Rest:
    prefers_png = True

    def __init__(self, address: str, name: str, version: int | None, timeout: float) -> None:
        self._http, self._timeout = requests.Session(), timeout
        model = f"{address.rstrip('/')}/v1/models/{quote(name, safe='')}"
        chosen = model if version is None else f"{model}/versions/{version}"
        reply = self._send("GET", f"{chosen}/metadata")
        self.version = int(reply["model_spec"]["version"])
        self.signatures = _shapes(reply["metadata"]["signature_def"])
        self._url = f"{model}/versions/{self.version}:predict"

    def predict(self, signature: str, inputs: Arrays) -> Arrays:
        columns = {name: _to_json(array) for name, array in inputs.items()}
        reply = self._send("POST", self._url, signature_name=signature, inputs=columns)["outputs"]
        # A lone output comes without its name.
        names = list(self.signatures[signature]["outputs"])
        outputs = reply if len(names) > 1 else {names[0]: reply}
        return {name: _from_json(name, values) for name, values in outputs.items()}

    def _send(self, method: str, url: str, **body: Any) -> Any:
        # The server takes NaN, which may lie in padding, and `json=` would not send it.
        data = json.dumps(body) if body else None
        try:
            response = self._http.request(method, url, data=data, timeout=self._timeout)
            reply = response.json()
        except requests.RequestException as error:
            raise ConnectionError(f"No model server answered at {url}: {error}") from None
        if response.ok:
            return reply
        if response.status_code == 400:
            raise refusal(reply["error"])
        raise ConnectionError(f"{url} answered {response.status_code}: {reply.get('error')}")


class Grpc:
    prefers_png = False

    def __init__(self, address: str, name: str, version: int | None, timeout: float) -> None:
        try:
            import grpc
            from tensorflow_serving.apis import get_model_metadata_pb2 as metadata
            from tensorflow_serving.apis import prediction_service_pb2_grpc as service
        except ImportError as error:
            raise UserError("gRPC needs the extra: pip install '.[serving]'.") from error

        # The default of 4 MiB is 85 pictures of 64x64.
        options = [("grpc.max_receive_message_length", -1)]
        channel = grpc.insecure_channel(urlsplit(address).netloc or address, options)
        self._stub = service.PredictionServiceStub(channel)
        self._address, self._name, self._timeout = address, name, timeout
        spec = {"name": name} | ({} if version is None else {"version": {"value": version}})
        request = metadata.GetModelMetadataRequest(
            model_spec=spec, metadata_field=["signature_def"]
        )
        reply, found = self._send(self._stub.GetModelMetadata, request), metadata.SignatureDefMap()
        reply.metadata["signature_def"].Unpack(found)
        self.version = reply.model_spec.version.value
        self.signatures = _shapes(MessageToDict(found, preserving_proto_field_name=True))

    def predict(self, signature: str, inputs: Arrays) -> Arrays:
        import tensorflow as tf
        from tensorflow_serving.apis.predict_pb2 import PredictRequest

        spec = {"name": self._name, "version": {"value": self.version}, "signature_name": signature}
        tensors = {name: tf.make_tensor_proto(array) for name, array in inputs.items()}
        reply = self._send(self._stub.Predict, PredictRequest(model_spec=spec, inputs=tensors))
        return {name: tf.make_ndarray(tensor) for name, tensor in reply.outputs.items()}

    def _send(self, method: Any, request: Any) -> Any:
        import grpc

        try:
            return method(request, timeout=self._timeout)
        except grpc.RpcError as error:
            code, details = error.code(), error.details()
        if code == grpc.StatusCode.INVALID_ARGUMENT:
            raise refusal(details)
        raise ConnectionError(f"{self._address} answered {code.name}: {details}")


def _shapes(signature_def_map: dict) -> Shapes:
    def shape(tensor: dict) -> tuple[int, ...]:
        return tuple(int(dim["size"]) for dim in tensor["tensor_shape"].get("dim", []))

    return {
        name: {
            side: {key: shape(tensor) for key, tensor in signature.get(side, {}).items()}
            for side in ("inputs", "outputs")
        }
        for name, signature in signature_def_map["signature_def"].items()
    }


def _to_json(array: np.ndarray) -> list:
    if array.dtype == object:
        array = np.frompyfunc(lambda file: {"b64": base64.b64encode(file).decode()}, 1, 1)(array)
    return array.tolist()


def _from_json(name: str, values: list) -> np.ndarray:
    if name.endswith("_bytes"):
        return np.frompyfunc(lambda item: base64.b64decode(item["b64"]), 1, 1)(np.array(values))
    return np.array(values, np.float32)

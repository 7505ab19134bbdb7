"""An export behind the C loader, in a process of its own, and the server's way of batching."""

import json
import os
import subprocess
import sys
import threading

import numpy as np
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.export import c_session

INVALID_ARGUMENT = 3


class StatusError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Loaded:
    """Call it with a signature's name and its inputs. Like the stock server, it has no oneDNN."""

    def __init__(self, folder):
        self.folder, self._lock = folder, threading.Lock()
        [self.graph] = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
        self._process = subprocess.Popen(
            [sys.executable, "-I", c_session.__file__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"},
        )

    def __call__(self, name, **inputs):
        signature = self.graph.signature_def[name]
        if inputs.keys() != set(signature.inputs):
            raise StatusError(INVALID_ARGUMENT, "input size does not match signature")
        feeds = {signature.inputs[key].name: c_session.to_text(a) for key, a in inputs.items()}
        fetches = {key: tensor.name for key, tensor in signature.outputs.items()}
        request = json.dumps({"feeds": feeds, "fetches": list(fetches.values())})
        with self._lock:
            print(request, file=self._process.stdin, flush=True)
            reply = json.loads(self._process.stdout.readline())
        if reply["error"]:
            raise StatusError(*reply["error"])
        arrays = (c_session.from_text(*text) for text in reply["outputs"])
        return dict(zip(fetches, arrays, strict=True))

    def merged(self, name, requests):
        """One reply a request, still padded. Each tensor is padded with its own first element."""
        inputs = {}
        for key in requests[0]:
            largest = np.max([request[key].shape[1:] for request in requests], axis=0)
            parts = []
            for array in (request[key] for request in requests):
                if not array.size and largest.all():
                    raise StatusError(INVALID_ARGUMENT, "An empty tensor cannot be padded.")
                parts.append(np.full((len(array), *largest), array.flat[0], array.dtype))
                parts[-1][tuple(map(slice, array.shape))] = array
            inputs[key] = np.concatenate(parts)
        ends = np.cumsum([len(part) for part in parts])[:-1]
        outputs = {key: np.split(array, ends) for key, array in self(name, **inputs).items()}
        return [{key: outputs[key][i] for key in outputs} for i in range(len(requests))]

    def close(self):
        self._process.communicate()

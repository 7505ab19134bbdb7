"""Runs a SavedModel through TensorFlow's C API, whose loader is the one that the server uses.

As a script, this never imports TensorFlow. It answers one JSON request a line.
"""

import base64
import ctypes
import importlib.util
import json
import math
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np

TYPES = {"float32": 1, "int32": 3, "uint8": 4, "object": 7}
STRING_BYTES = 24


def to_text(array):
    files = array.flat if array.dtype == object else [array.tobytes()]
    return [array.dtype.name, array.shape, [base64.b64encode(file).decode() for file in files]]


def from_text(dtype, shape, files):
    files = list(map(base64.b64decode, files))
    flat = np.array(files, object) if dtype == "object" else np.frombuffer(files[0], dtype)
    return flat.reshape(shape)


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class Session:
    def __init__(self, folder):
        package = Path(importlib.util.find_spec("tensorflow").origin).parent
        self.library = ctypes.CDLL(str(package / "libtensorflow_cc.so.2"))
        self.graph, self.status = self.call("NewGraph"), self.call("NewStatus")
        options, tags = self.call("NewSessionOptions"), (c_char_p * 1)(b"serve")
        arguments = options, None, folder.encode(), tags, 1, self.graph, None, self.status
        self.session = self.call("LoadSessionFromSavedModel", *arguments)
        assert not self.failure(), self.failure()

    def call(self, name, *arguments, returns=c_void_p):
        function = getattr(self.library, f"TF_{name}")
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    def failure(self):
        code = self.call("GetCode", self.status, returns=c_int)
        return code and [code, self.call("Message", self.status, returns=c_char_p).decode()]

    def run(self, feeds, fetches):
        tensors = [self.tensor(from_text(*text)) for text in feeds.values()]
        results = (c_void_p * len(fetches))()
        inputs = self.ends(feeds), (c_void_p * len(feeds))(*tensors), len(feeds)
        outputs = self.ends(fetches), results, len(fetches)
        self.call("SessionRun", self.session, None, *inputs, *outputs, None, 0, None, self.status)
        results = [c_void_p(result) for result in results if result]
        reply = {"error": self.failure(), "outputs": [to_text(self.array(r)) for r in results]}
        for tensor in tensors + results:
            self.call("DeleteTensor", tensor)
        return reply

    def ends(self, names):
        pairs = [name.encode().split(b":") for name in names]
        found = [(self.call("GraphOperationByName", self.graph, op), int(i)) for op, i in pairs]
        return (Output * len(found))(*found)

    def tensor(self, array):
        strings = array.dtype == object
        size = c_size_t(array.size * (STRING_BYTES if strings else array.itemsize))
        shape = (c_int64 * array.ndim)(*array.shape)
        tensor = self.call("AllocateTensor", TYPES[array.dtype.name], shape, array.ndim, size)
        data = self.call("TensorData", tensor)
        if not strings:
            ctypes.memmove(data, array.tobytes(), array.nbytes)
            return tensor
        for index, file in enumerate(array.flat):
            place = c_void_p(data.value + STRING_BYTES * index)
            self.call("StringInit", place)
            self.call("StringCopy", place, file, c_size_t(len(file)))
        return tensor

    def array(self, tensor):
        rank = self.call("NumDims", tensor, returns=c_int)
        shape = [self.call("Dim", tensor, axis, returns=c_int64) for axis in range(rank)]
        dtype = {code: name for name, code in TYPES.items()}[
            self.call("TensorType", tensor, returns=c_int)
        ]
        data = self.call("TensorData", tensor)
        if dtype != "object":
            size = self.call("TensorByteSize", tensor, returns=c_size_t)
            return np.frombuffer(ctypes.string_at(data, size), dtype).reshape(shape)
        places = [c_void_p(data.value + STRING_BYTES * i) for i in range(math.prod(shape))]
        files = [
            ctypes.string_at(
                self.call("StringGetDataPointer", place),
                self.call("StringGetSize", place, returns=c_size_t),
            )
            for place in places
        ]
        return np.array(files, object).reshape(shape)


if __name__ == "__main__":
    session = Session(sys.argv[1])
    for line in sys.stdin:
        reply = session.run(**json.loads(line))
        assert not {"tensorflow", "snp_tf"} & set(sys.modules)
        print(json.dumps(reply), flush=True)

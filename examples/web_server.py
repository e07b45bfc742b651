"""Serves a model on 127.0.0.1. POST {"input name": [[...]]} as JSON; the response has the outputs in that form."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

import trtsharp

MAX_REQUEST_BYTES = 64 << 20


def predict(model: trtsharp.Model, body: bytes) -> str:
    """Return the response body for one request. Many threads call the same model concurrently, with no lock."""
    inputs = json.loads(body)
    if not isinstance(inputs, dict):
        raise ValueError("expected a JSON object with each input by name")
    for tensor in model.inputs:
        # JSON writers drop the ".0" of an integral value.
        if "float" in tensor.dtype.name and (array := np.asarray(inputs.get(tensor.name))).dtype.kind == "i":
            inputs[tensor.name] = array.astype(np.float64)
    outputs = json.dumps({name: array.tolist() for name, array in model(inputs).items()})
    # JSON has no NaN and no infinity, so they become null.
    return json.dumps(json.loads(outputs, parse_constant=lambda name: None))


class Server(ThreadingHTTPServer):
    """Handles each connection on its own thread."""

    request_queue_size = 128
    model: trtsharp.Model


class Handler(BaseHTTPRequestHandler):
    """Handles one request."""

    server: Server
    timeout = 30

    def do_POST(self) -> None:
        """Send the outputs, or an error message."""
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 < length <= MAX_REQUEST_BYTES:
                raise ValueError(f"the body must have a Content-Length from 1 to {MAX_REQUEST_BYTES:,}")
            status, response = HTTPStatus.OK, predict(self.server.model, self.rfile.read(length))
        except (ValueError, RecursionError) as error:  # trtsharp.InputError is a ValueError.
            status, response = HTTPStatus.BAD_REQUEST, json.dumps({"error": str(error)})
        except trtsharp.TensorRtError as error:
            status, response = HTTPStatus.INTERNAL_SERVER_ERROR, json.dumps({"error": str(error)})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(response)))
        self.end_headers()
        self.wfile.write(response.encode())


def main() -> None:
    """Serve until Ctrl-C."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", help="a plan, such as `trtsharp build` writes")
    parser.add_argument("--port", type=int, default=8000, help="0 selects any free port")
    options = parser.parse_args()
    with trtsharp.load(options.plan) as model, Server(("127.0.0.1", options.port), Handler) as server:
        server.model = model
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    try:
        main()
    except (trtsharp.TensorRtError, OSError, OverflowError) as error:
        sys.exit(f"error: {error}")

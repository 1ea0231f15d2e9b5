"""A server that is killed leaves requests half answered, which MLflow does not always retry."""

from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import requests

from mlknn_mlflow import load_dataset, tune
from tests.support import children, numeric_table, server


def cutting_proxy(address, cut):
    """Passes requests on, but on each path in `cut` drops one reply, and another's body."""
    calls = Counter()

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {"Content-Type": self.headers.get("Content-Type")}
            reply = requests.request(self.command, address + self.path, data=body, headers=headers)
            calls[self.path] += self.path.endswith(cut)
            if calls[self.path] == 6:
                return
            self.send_response(reply.status_code)
            self.send_header("Content-Length", len(reply.content))
            self.end_headers()
            if calls[self.path] != 4:
                self.wfile.write(reply.content)

        do_GET = do_POST = do_PUT = do_PATCH = forward

    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)


def test_half_a_reply_loses_no_trial(store, monkeypatch):
    options = ("server", "--backend-store-uri", store.tracking_uri, "--workers", 1)
    with (
        server(*options) as address,
        cutting_proxy(address, ("runs/create", "runs/log-batch", "runs/update")) as proxy,
    ):
        Thread(target=proxy.serve_forever, daemon=True).start()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{proxy.server_port}")
        result = tune(load_dataset(numeric_table(), "tags"), 6)
        proxy.shutdown()
    statuses = Counter(run.info.status for run in children(store, result.run_id))
    assert statuses == {"FINISHED": 6, "KILLED": 2}  # the runs whose ids never arrived

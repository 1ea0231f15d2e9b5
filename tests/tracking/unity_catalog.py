"""A stand-in for Unity Catalog on loopback, with the limits that MLflow's client tells of."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml


class RefusedError(Exception):
    """Its arguments are the error code and the message."""


class UnityCatalog(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.aliases, self.versions, self.files = {}, {}, {}

    def answer(self, method, path, asked):
        if path.startswith("/api/2.0/fs/"):
            return self._file_system(path.removeprefix("/api/2.0/fs/"), asked)
        kind, _, action = path.removeprefix("/api/2.0/mlflow/unity-catalog/").partition("/")
        if action == "search":
            if not (match := re.fullmatch(r"name ?= ?'(.*)'", asked["filter"])):
                raise RefusedError("INVALID_PARAMETER_VALUE", "Unsupported filter")
            found = self.versions[self._existing(match[1])]
            return {"model_versions": [version | {"tags": []} for version in found]}
        if kind == "registered-models":
            return self._model(method, action, asked)
        return self._version(action, asked) if kind == "model-versions" else {}

    def _existing(self, name):
        if name.count(".") != 2:
            raise RefusedError("INVALID_PARAMETER_VALUE", "Please specify all three levels")
        if name not in self.versions:
            raise RefusedError("NOT_FOUND", f"{name} does not exist")
        return name

    def _model(self, method, action, asked):
        name = asked["name"]
        if action == "create":
            if name in self.versions:
                raise RefusedError("ALREADY_EXISTS", f"{name} exists")
            if not name.startswith("main.ml."):
                raise RefusedError("NOT_FOUND", "There is no such schema")
            self.versions[name], self.aliases[name] = [], {}
        aliases = self.aliases[self._existing(name)]
        match action, method:
            case "delete", _:
                del self.versions[name]
            case "alias", "POST":
                aliases[asked["alias"]] = asked["version"]
            case "alias", "DELETE":
                del aliases[asked["alias"]]
            case "alias", "GET":
                return self._version("get", asked | {"version": aliases[asked["alias"]]})
        listed = [{"alias": alias, "version": version} for alias, version in aliases.items()]
        return {"registered_model": {"name": name, "aliases": listed}}

    def _version(self, action, asked):
        if action == "generate-temporary-credentials":
            return {"credentials": {"storage_mode": "DEFAULT_STORAGE"}}
        versions = self.versions[self._existing(asked["name"])]
        if action == "create":
            versions.append(asked | {"version": str(len(versions) + 1), "status": "READY"})
        version = versions[int(asked.get("version", 0)) - 1]
        if action == "update":
            version["description"] = asked["description"]
        if action == "finalize":
            folder = f"/Models/{asked['name'].replace('.', '/')}/{asked['version']}"
            if not yaml.safe_load(self.files[f"{folder}/MLmodel"])["signature"]["inputs"]:
                raise RefusedError("INVALID_PARAMETER_VALUE", "The signature has no inputs")
        return {"model_version": version}

    def _file_system(self, action, asked):
        if not action.startswith("directories"):
            return {"url": self.address + asked["path"]}
        folder = action.removeprefix("directories").rstrip("/") + "/"
        names = {p.removeprefix(folder).split("/")[0] for p in self.files if p.startswith(folder)}
        paths = [folder + name for name in names]
        return {"contents": [{"path": p, "is_directory": p not in self.files} for p in paths]}


class Handler(BaseHTTPRequestHandler):
    def reply(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url, status = urlsplit(self.path), 200
        path = unquote(url.path)
        if path.startswith("/Models/"):
            content = self.server.files.setdefault(path, body)
        else:
            asked = dict(parse_qsl(url.query)) | (json.loads(body or "{}") or {})
            try:
                answer = self.server.answer(self.command, path, asked)
            except RefusedError as error:
                status, answer = 400, dict(zip(("error_code", "message"), error.args, strict=True))
            content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = reply

    def log_message(self, *_):
        pass

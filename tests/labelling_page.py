"""`dn2a.label` in a thread, for the tests that talk to its server."""

import json
import queue
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from unittest import mock

import dn2a
from dn2a.labelling import command
from dn2a.labelling.session import Session

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Client:
    def __init__(self, address):
        self.address = address

    def request(self, path, body=None, **headers):
        """The status and the content."""
        url = path if path.startswith("http") else self.address + path
        try:
            with _DIRECT.open(urllib.request.Request(url, body, headers), timeout=60) as answer:
                return answer.status, answer.read()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read()

    def get(self, path):
        return json.loads(self.request(f"api/{path}")[1])

    def act(self, kind, **fields):
        return json.loads(self.request("api/act", json.dumps({"kind": kind, **fields}).encode())[1])

    def until(self, holds):
        """The first state of which that is true."""
        state, deadline = {"version": 0}, time.monotonic() + 60
        while not holds(state := self.get(f"state?after={state['version']}")):
            assert time.monotonic() < deadline, state
        return state

    def settled(self):
        return self.until(lambda state: state["picked_for"] == state["revision"] and state["ready"])


@contextmanager
def labelling(data, labels, **options):
    sessions, addresses = [], queue.Queue()

    def remembered(*arguments):
        sessions.append(Session(*arguments))
        return sessions[0]

    options |= {"browser": False, "announce": addresses.put}
    thread = threading.Thread(target=dn2a.label, args=(data, labels), kwargs=options, daemon=True)
    with mock.patch.object(command, "Session", remembered):
        thread.start()
        client = Client(addresses.get(timeout=60))
    client.stop = lambda: (sessions[0].close(), thread.join())
    try:
        yield client
    finally:
        client.stop()


def without_class_folders(root):
    """`domain/class/N.png` becomes `domain/class-N.png`, so that the name tells the truth."""
    for file in root.glob("*/*/*"):
        file.rename(file.parents[1] / f"{file.parent.name}-{file.name}")
    return root


def true_class(name):
    return name.replace("\\", "/").rpartition("/")[2].partition("-")[0]

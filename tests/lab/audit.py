"""Reads an audit log, also while it is being written."""
import json

from .waiting import wait_for


class AuditLog:
    def __init__(self, path):
        self.path = path
        self.may_be_torn = False  # by a write that failed part of the way

    @property
    def text(self):
        return self.path.read_text() if self.path.exists() else ""

    def find(self, event=None, **fields):
        """The records so far that have these values."""
        wanted = {"event": event, **fields} if event else fields
        lines = self.text.split("\n")[:-1]
        records = (json.loads(x) for x in lines if x.endswith('"}') or not self.may_be_torn)
        return [r for r in records if all(r.get(key) == value for key, value in wanted.items())]

    def wait(self, event=None, **fields):
        """The first such record, once there is one."""
        return wait_for(
            lambda: self.find(event, **fields),
            lambda: f"a record {event} {fields} in\n{self.text[-6000:]}",
        )[0]

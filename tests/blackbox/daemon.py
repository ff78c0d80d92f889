"""`cofferdam serve`, on a free loopback port."""

from blackbox.program import sum_of_samples
from harness.api import Api
from harness.system import LOOPBACK, wait_until

DISCARD = {"out": {"discard": {}}}
AS_JSON = {"decode": {"json": {"columns": {"id": "int64"}}}}


class Daemon(Api):
    def __init__(self, cofferdam, *flags, name="data", admin=None):
        self._cofferdam, self._flags, self.folder = cofferdam, flags, cofferdam.folder / name
        self.start()
        self.admin = admin or (self.folder / "admin.token").read_text().strip()

    def start(self):
        self.run = self._cofferdam.spawn(
            "serve", "--listen", f"{LOOPBACK}:0", "--data-dir", self.folder, *self._flags
        )
        self.address = self.run.address

    def replica(self, name):
        """Another daemon on the same database."""
        flags = [*self._flags[:2], "--replica", name, "--key-file", self.folder / "secret.key"]
        return Daemon(self._cofferdam, *flags, name=name, admin=self.admin)

    def work(self, tenant):
        """Where the tenant's relative paths start."""
        [folder] = self.folder.glob(f"tenants/{tenant.name}.*/work")
        return folder

    def metric(self, name, **labels):
        return sum_of_samples(self.request(self.admin, "GET", "/metrics").text, name, labels)

    def command(self, token, *arguments, stdin=b""):
        """Runs one of the commands that talk to it."""
        self._cofferdam.variables |= {"COFFERDAM_SERVER": self.url, "COFFERDAM_TOKEN": token}
        return self._cofferdam.spawn(*arguments, stdin=stdin)


def from_file(path, **columns):
    return {"source": {"file": {"path": path}}, "decode": {"json": {"columns": columns or {"id": "int64"}}}}


def numbered(ids):
    return "".join(f'{{"id": {number}}}\n' for number in ids)


def send_numbers(topic, ids):
    topic.send({"value": f'{{"id": {number}}}'} for number in ids)


def until_written(tenant, name, count, sink="out"):
    def written():
        return tenant.status(name)["written"].get(sink, {"total": 0})["total"]

    wait_until(lambda: written() >= count, f"{name} to write {count} records", 0.05)
    return written()


def until_logged(tenant, name, phrase):
    wait_until(lambda: phrase in tenant.logs(name), f"`{phrase}` in the log of {name}", 0.1)

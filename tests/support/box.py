"""A host with start-up files of a test's choosing."""

from tests.support.doctor import failures, parse


class Box:
    def __init__(self, sandbox, name, files=None, **options):
        self.sandbox, self.name = sandbox, name
        self.host = sandbox.add_host(name, **options)
        self.home = self.host.home
        for path, text in (files or {}).items():
            self.append(path, text)
        self.wire = sandbox.connect()

    def append(self, path, text):
        (self.home / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.home / path).open("a") as file:
            file.write(text + "\n")

    def call(self, method, **params):
        return self.wire.call(method, host=self.name, **params)

    def output(self, command):
        result = self.call("bash", command=command)
        assert (result["exit_code"], result["stderr"]) == (0, ""), result
        return result["stdout"].strip()

    def job_output(self, command):
        job = self.call("job_start", command=command)["job"]
        self.call("job_wait", job=job)
        return self.call("job_logs", job=job)["text"].strip()

    def failed_checks(self):
        return failures(parse(self.sandbox.run("doctor", "--json", self.name)))

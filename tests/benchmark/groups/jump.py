"""Hosts behind a jump host that is 40 ms away."""

from tests.benchmark.bench import FAR
from tests.benchmark.groups.transfers import LEAST_FAR_SPEEDUP_BY_SSH, _copy
from tests.benchmark.inputs import MB, noise
from tests.benchmark.rows import Row
from tests.benchmark.timing import race
from tests.support.programs import program
from tests.support.sandbox import FARHAND


def jump(bench):
    """Copying one large file through a jump host"""
    size = bench.scaled(256, 8)
    large = noise(bench.new_directory() / "large", size * MB)
    host = bench.add_host("behind", options=[f"ProxyJump {bench.host(FAR).name}"])
    commands = {
        "scp -O": [program("scp"), "-O", *bench.master_options()],
        "farhand": [FARHAND, "cp"],
    }
    for direction, target in LEAST_FAR_SPEEDUP_BY_SSH.items():
        contestants = {
            name: _copy(bench, command, host, direction, large)
            for name, command in commands.items()
        }
        times = race(contestants, bench.rounds(3))
        case = f"{direction} {size} MB, {FAR}"
        yield Row(case, times["farhand"], "scp -O", times["scp -O"], faster=target, peer=True)

"""Recovery from 100 SIGKILLs at seeded times under load."""

from tests.benchmarks.harness import start_broker
from tests.support.kills import kill_repeatedly


def main():
    with start_broker() as (broker, directory):
        print(dict(kill_repeatedly(broker.port, directory, kills=100, max_lifetime_s=4)))

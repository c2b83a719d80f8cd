"""A simulated year of one stream of each kind, with default settings."""

from streamer.cli.tables import print_table
from tests.benchmarks.harness import start_broker
from tests.support.year import run_simulated_days


def main():
    with start_broker() as (broker, directory):
        print_table(run_simulated_days(broker.port, directory, days=372, period_days=31, training=True))

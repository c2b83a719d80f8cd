"""`import` fills gaps unless it is told to replace, and reads back all that `export` writes."""

import pytest

from streamer.core.times import format_time
from tests.support.simulations import Simulation

START = 1_767_571_200
CONFIG = '[groups.turbines]\nkind = "wind"\ntopic = "sensors/{asset}"\nstep = "1min"\n'


@pytest.fixture
def simulation(tmp_path):
    with Simulation(tmp_path / "target", CONFIG) as simulation:
        yield simulation


def import_text(simulation, text, *options):
    (path := simulation.directory / "a.csv").write_text(text)
    return simulation.run_command("import", path, *options)


def make_csv(header, rows):
    """Each row starts with a minute."""
    lines = [",".join([format_time(START + 60 * minute), *map(str, cells)]) for minute, *cells in rows]
    return "\n".join([f"time,{header}", *lines])


def get_column(simulation, name):
    return [row[name] for row in simulation.export_slots()]


def test_import_fills_missing_slots_and_signals_and_replaces_only_on_request(simulation):
    for minute in (2, 4):
        simulation.publish(START + 60 * minute, "sensors/a", {"time": START + 60 * minute, "wind_speed": minute})
    text = make_csv("wind_speed,wind_direction", [(minute, 10 + minute, 90) for minute in range(1, 6)])
    import_text(simulation, text)
    assert get_column(simulation, "wind_speed") == ["11.0", "2.0", "13.0", "4.0", "15.0"]
    assert get_column(simulation, "wind_direction") == ["90.0"] * 5
    assert "kept 5 slots" in import_text(simulation, text)
    import_text(simulation, text, "--replace")
    simulation.publish(START + 400, "sensors/a", {"time": START + 120, "wind_speed": 2})  # a redelivery
    assert get_column(simulation, "wind_speed") == ["11.0", "12.0", "13.0", "14.0", "15.0"]
    assert get_column(simulation, "readings") == ["1"] * 5


def test_import_takes_every_asset_of_a_file(simulation):
    text = make_csv("turbine,wind_speed", [(minute, f"T{index}", index) for minute in (1, 2) for index in (1, 2, 3)])
    assert "imported 6 readings of 3 assets" in import_text(simulation, text)
    assert get_column(simulation, "asset") == ["T1", "T1", "T2", "T2", "T3", "T3"]
    assert get_column(simulation, "wind_speed") == ["1.0", "1.0", "2.0", "2.0", "3.0", "3.0"]


def test_import_applies_the_groups_mapping_to_the_columns_that_the_file_has(simulation):
    signals = 'wind_speed = { from = "data.AI3", scale = 0.1 }\nwind_direction = { from = "AI4", offset = 10 }'
    simulation.configure(f"{CONFIG}[groups.turbines.payload.signals]\n{signals}")
    import_text(simulation, make_csv("AI3,wind_direction", [(1, 70, 200), (2, 80, 210)]))
    assert get_column(simulation, "wind_speed") == ["7.0", "8.0"]
    assert get_column(simulation, "wind_direction") == ["200.0", "210.0"]


def test_export_and_import_lose_nothing(simulation, tmp_path):
    with Simulation(tmp_path / "source", CONFIG) as source:
        for asset in ("a", "=b"):
            values = {"wind_speed": 8, "vane_angle": -6, "nacelle_position": 100}  # the cups become stuck
            readings = [values | {"time": START + second} for second in range(7, 2400, 17)]
            source.publish(START + 2400, f"sensors/{asset}", readings)
        export = source.run_command("export")
    assert "of a into" in import_text(simulation, export, "--where", "asset=a")
    import_text(simulation, export)
    assert simulation.run_command("export") == export
    assert set(get_column(simulation, "vane_angle")) == {"-6.0"}
    assert "wind_speed" in get_column(simulation, "stuck_signals")[-1]


def test_rows_of_an_earlier_step_are_labelled_and_resampled(simulation):
    import_text(simulation, make_csv("wind_speed", [(minute, minute) for minute in range(1, 5)]))
    simulation.configure(CONFIG.replace("1min", "2min"))
    import_text(simulation, simulation.run_command("export"))
    assert get_column(simulation, "step_s") == ["60"] * 4 + ["120"] * 2
    assert get_column(simulation, "wind_speed")[4:] == ["1.5", "3.5"]

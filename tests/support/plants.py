"""Simulated plants for the fault simulation. Each follows the advice, and states the limits that must hold."""

import numpy as np

from streamer.advice.sluice.hydraulics import Mode, get_hydraulics
from streamer.advice.sluice.plant import read_plant
from streamer.core.signals import wrap_degrees
from streamer.core.times import DAY, HOUR, parse_time
from streamer.kinds.power.simulator import simulate_power
from streamer.kinds.tide.simulator import simulate_tide
from streamer.kinds.wind.simulator import simulate_wind

START = 1_799_971_200  # 2027-01-15


class Plant:
    """The first `history_count` readings arrive in one message, and the next `live_count` one at a time."""

    kind: str
    target: str
    step_s: int
    history_count: int
    live_count: int
    options = ""
    burst_values: tuple[float, ...]  # wrong values of the target that are within its signal's range
    freezable_signals: tuple[str, ...]
    reach: tuple[float, float]  # the range that an unflagged forecast of the target must lie in

    def __init__(self):
        self.times = START + self.step_s * np.arange(self.history_count + self.live_count)

    def read_sensors(self, index):
        raise NotImplementedError

    def advance(self, index, get_advice):
        """Run until the reading at `index`. `get_advice(time)` returns the valid advice, or None."""

    def find_violation(self):
        """Return a description of the limit that the plant has broken, or None."""


class Turbine(Plant):
    """The wind veers steadily, so that the nacelle reaches its twist limit."""

    kind, target, step_s, history_count, live_count = "wind", "wind_speed", 60, 40, 240
    burst_values, freezable_signals = (0, 99.9), ("wind_speed", "wind_direction", "nacelle_position")
    MAX_TWIST_DEG, TWIST_TOLERANCE_DEG, MAX_TURN_DEG = 200, 10, 30
    options = f"yaw.max_twist_deg = {MAX_TWIST_DEG}"

    def __init__(self, random, directory):
        super().__init__()
        wind = simulate_wind(random, len(self.times), 8)
        veer_deg = random.choice([-1.5, 1.5]) * (np.arange(len(self.times)) - self.history_count).clip(0)
        self._speeds, self._directions = wind["wind_speed"], (wind["wind_direction"] + veer_deg) % 360
        self._initial_heading_deg, self._twist_deg, self._remaining_deg = self._directions[self.history_count], 0, 0
        self._has_twist_sensor, self._move_id = random.random() < 0.5, None
        self.reach = (0, self._speeds.max() + 10)

    @property
    def _heading_deg(self):
        return (self._initial_heading_deg + self._twist_deg) % 360

    def read_sensors(self, index):
        values = {"wind_speed": self._speeds[index], "wind_direction": self._directions[index]}
        values["nacelle_position"] = self._heading_deg
        return values | ({"cable_twist": self._twist_deg} if self._has_twist_sensor else {})

    def advance(self, index, get_advice):
        advice = get_advice(self.times[index] - self.step_s / 2)
        if advice is None:  # the controller's own logic, which stays within the limit
            error_deg = wrap_degrees(self._directions[index - 1] - self._heading_deg)
            is_allowed = abs(self._twist_deg + error_deg) <= self.MAX_TWIST_DEG
            self._remaining_deg = error_deg if abs(error_deg) > 15 and is_allowed else 0
        elif advice["action"] == "yaw" and advice["id"] != self._move_id:
            self._move_id = advice["id"]
            clockwise_deg = (advice["target_deg"] - self._heading_deg) % 360
            travel_deg = clockwise_deg - 360 * (advice["turn"] != "clockwise")
            is_refused = abs(travel_deg) > advice["travel_deg"] + 180  # as docs/advice.md requires
            self._remaining_deg = 0 if is_refused else travel_deg
        turn_deg = np.clip(self._remaining_deg, -self.MAX_TURN_DEG, self.MAX_TURN_DEG)
        self._twist_deg, self._remaining_deg = self._twist_deg + turn_deg, self._remaining_deg - turn_deg

    def find_violation(self):
        is_broken = abs(self._twist_deg) > self.MAX_TWIST_DEG + self.TWIST_TOLERANCE_DEG
        return f"cable twist is {self._twist_deg:.0f} degrees" if is_broken else None


class WindFarm(Plant):
    kind, target, step_s, history_count, live_count = "power", "power", 600, 1200, 200
    burst_values, freezable_signals = (-5e5, 65_535, 1.9e6), ("power", "wind_speed")
    RATED_KW = 2000
    reach = (-0.1 * RATED_KW, 1.2 * RATED_KW)

    def __init__(self, random, directory):
        super().__init__()
        self._values = simulate_power(random, self.times.astype(float), self.RATED_KW)

    def read_sensors(self, index):
        return {name: self._values[name][index] for name in self.freezable_signals if name in self._values}


class Lagoon(Plant):
    """Without advice the plant holds, so only advice can take the basin beyond its limits."""

    kind, target, step_s, history_count, live_count = "tide", "level", HOUR, 16 * DAY // HOUR, 48
    burst_values, freezable_signals = (-9.99, 25), ("level", "basin_level")
    options = 'sluice.plant = "plant.toml"'
    MAX_LEVEL_M, LEVEL_TOLERANCE_M, EULER_STEP_S = 1.5, 0.25, 60
    PLANT_TOML = f"""
        basin = {{ level_m = [-5, 5], area_km2 = [4, 5], min_level_m = {-MAX_LEVEL_M}, max_level_m = {MAX_LEVEL_M} }}
        sluices = {{ area_m2 = 300 }}
        [turbines]
        count = 6
        diameter_m = 5.2
        rpm = 88
        rated_mw = 8.5
        min_head_m = 1
        n11 = [160, 300, 460]
        q11 = [2.4, 3.6, 3.8]
        efficiency = [0.89, 0.75, 0.5]
    """

    def __init__(self, random, directory):
        super().__init__()
        (plant_path := directory / "plant.toml").write_text(self.PLANT_TOML)
        self._hydraulics, self._basin_level_m = get_hydraulics(read_plant(plant_path)), 0.0
        self._sea_times = np.arange(START, self.times[-1] + 1, 600.0)
        levels_m = simulate_tide(random, self._sea_times, amplitude=2.5)["level"]
        self._sea_levels_m = levels_m - levels_m.mean()
        self.reach = (self._sea_levels_m.min() - 1, self._sea_levels_m.max() + 1)

    def read_sensors(self, index):
        return {"level": self._get_sea_level(self.times[index]), "basin_level": self._basin_level_m}

    def advance(self, index, get_advice):
        for time in np.arange(self.times[index - 1], self.times[index], self.EULER_STEP_S) + self.EULER_STEP_S / 2:
            if advice := get_advice(time):
                stage = [stage for stage in advice["schedule"] if parse_time(stage["start"]) <= time][-1]
                mode, sea_level_m = Mode.from_commands(stage["turbines"], stage["sluices"]), self._get_sea_level(time)
                self._basin_level_m, _ = self._hydraulics.advance_basin(
                    self._basin_level_m, sea_level_m, mode, self._hydraulics.plant.turbines.count, self.EULER_STEP_S
                )

    def find_violation(self):
        is_broken = abs(self._basin_level_m) > self.MAX_LEVEL_M + self.LEVEL_TOLERANCE_M
        return f"the basin level is {self._basin_level_m:.2f} m" if is_broken else None

    def _get_sea_level(self, time):
        return np.interp(time, self._sea_times, self._sea_levels_m)


PLANTS = {plant.kind: plant for plant in (Turbine, WindFarm, Lagoon)}

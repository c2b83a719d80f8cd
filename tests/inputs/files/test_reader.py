from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamer.core.errors import UserError
from streamer.core.times import format_time
from streamer.inputs.files import formats
from streamer.inputs.files.reader import FileOptions, read_file, read_file_by_asset

# Every format below holds these readings. They cross midnight, which disambiguates day and month.
TIMES = [datetime(2027, 3, 4, 23, 40, tzinfo=UTC) + timedelta(minutes=10 * row) for row in range(4)]
LEVELS = [1.25, -0.5, None, 2.0]
EXPECTED_ROWS = [(format_time(timestamp.timestamp()), level) for timestamp, level in zip(TIMES, LEVELS, strict=True)]


@pytest.fixture(scope="module")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "export.csv"

    def read_content(content, **options):
        path.write_bytes(content if type(content) is bytes else content.encode())
        return read_file(path, FileOptions(**options))

    return read_content


def get_rows(table, signal="level"):
    values = [round(value, 6) if value == value else None for value in table.values[signal].tolist()]
    return list(zip(map(format_time, table.times.tolist()), values, strict=True))


def format_lines(row="{t:%Y-%m-%d %H:%M},{v}", format_number=str, missing=""):
    cells = [missing if level is None else format_number(level) for level in LEVELS]
    return "".join(
        row.format(t=timestamp, v=cell, s=int(timestamp.timestamp())) + "\n"
        for timestamp, cell in zip(TIMES, cells, strict=True)
    )


def format_decimal_comma(level):
    return str(level).replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        "time,level\n" + format_lines(),
        "\ufeff Time , LEVEL \r" + format_lines(" {t:%FT%TZ} , {v} ").replace("\n", "\r"),
        '"note","level","when"\n' + format_lines('"a, ""b""\nc", "{v}", "{t:%F %T}"').replace("\nc", " c"),
        "time,level,note\n" + format_lines('{t:%F %T},{v},"two\nlines"'),
        "sep=;\nZeit;Level\n" + format_lines("{t:%d.%m.%Y, %H:%M};{v};", format_decimal_comma),
        "time,level\n" + format_lines('{t:%F %T},"{v}"', format_decimal_comma),
        "time\tlevel\n" + format_lines("{t:%m/%d/%Y %I:%M:%S %p}\t{v}", missing="NAN"),
        "time|level\n" + format_lines("{t:%a, %d %b %Y %T} GMT|{v}", missing="#N/A"),
        "time;level\n" + format_lines("{t:%B %d, %Y %H:%M};{v}", missing="-9999"),
        "time,level\n" + format_lines("{t:%d/%m/%y %H:%M},{v}", missing="-"),
        "time,level\n" + format_lines("{t:%Y%m%d%H%M},{v}"),
        "time,level\n" + format_lines("{t:%Y年%m月%d日 %H:%M},{v}"),
        "Period,level\n" + format_lines("01.03.2027 00:00 - {t:%d.%m.%Y %H:%M},{v}"),
        "time,level\n" + format_lines("{t.year}/{t.month}/{t.day} {t.hour}:{t.minute}:0,{v}"),
        "Date,Time,level,Unit\n" + format_lines("{t:%F},{t:%H.%M},{v},cm", lambda level: level * 100),
        "epoch,hour,level\n" + format_lines("{s},{t:%H:%M},{v}"),
        "epoch,level\n" + format_lines("{s}000,{v}"),
        "Time,Date,level\n" + format_lines("{t:%H:%M},{t:%Y/%m/%d} 00:00:00,{v}"),
        "Date,Time,level\n" + format_lines("{t:%Y%m%d},{t:%H%M},{v}"),
        "#YY  MM DD hh mm level\n#yr mo dy hr mn m\n" + format_lines(" {t:%Y %m %d  %H %M}   {v}", missing="MM"),
        "exported,local,utc,level\n" + format_lines("2028-01-01,{t:%F} 05:{t:%M},{t:%F %T},{v}"),
        "Signal,level\nFrom,2027-03-04\nTo,2027-03-05\n\n,Sea\ntime,level\nTS,cm\n,Avg\n"
        + format_lines(format_number=lambda v: v * 100),
        "# units: millimetres\ntime,level\n" + format_lines('{t:%F %T},"{v}"', lambda level: f"{level * 1000:,.1f}"),
        "time,Water level (ft MLLW)\n" + format_lines(format_number=lambda level: level / 0.3048),
        "time,level\n" + format_lines() + ",\n\n# restarted\ntime,level\n" + format_lines() + "Total,2.75\n4 rows\n",
        "time,level\n" + "".join(reversed(format_lines().splitlines(keepends=True))),
        "time,level\n" + format_lines().replace("2027-03-05 00:00", "2027-03-04 24:00").replace("-0.5", "\u22120.5"),
        "ts;name;value\n" + format_lines("{t:%FT%TZ};level;{v}", format_decimal_comma),
        "time note level \r\n" + format_lines(' {t:%FT%T} "a\rb"  {v} ', missing="NA").replace("\n", "\r\n"),
        "time,level\n" + format_lines("2027-03-04T23:30Z/{t:%FT%RZ},{v}"),
        "Date & UTC Time,level\n" + format_lines(),
        'time,note,"level\n(m)"\n' + format_lines('{t:%F %T},"a, b\nc, d",{v}'),
        "Parameter,level,\ntime,sigma,level\n" + format_lines("{t:%F %T},9,{v}"),
        "# _FillValue = -7.5\ntime,level\n" + format_lines(missing="-7.5"),
        "time,level\n" + format_lines(missing="1.75M").replace("1.25", "1.25T"),
        "time,level\n" + format_lines(format_number=lambda level: f"{level * 100} cm"),
        "time,level,unit\n" + format_lines("{t:%F %T},{v},m").replace("2.0,m", "200,cm"),
        "time,level_uom,level,unit\n" + format_lines("{t:%F %T},cm,{v},mm", lambda level: level * 100),
        "time,level,Quality\n" + format_lines("{t:%F %T},{v},Good", missing="7").replace("7,Good", "7,Uncertain"),
        "time,level\n" + format_lines(missing="51"),
        "TagName,DateTime,Value,Units\n"
        + format_lines("Battery,{t:%F %T},low,V")
        + format_lines("WaterLevel,{t:%F %T},{v},cm", lambda level: level * 100),
        "Time (UTC-01:00),level\n" + format_lines().replace("23:", "22:").replace("05 00:", "04 23:"),
    ],
)
def test_equivalent_formats_give_the_same_readings(read_content, content):
    assert get_rows(read_content(content)) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("content", "error_pattern", "options"),
    [
        ("time,Pegel\n" + format_lines(), "--column.*'Pegel'", {"columns": {"level": "pegel"}}),
        ("Port,Kiel\nwhen,h\nUTC,m\n" + format_lines(), "'when', 'h'", {"columns": {"level": "#2"}}),
        (format_lines(), "'#2'", {"columns": {"level": "#2"}}),
        ("time,level,level\n" + format_lines("{t:%F %T},9,{v}"), "#2.*#3", {"columns": {"level": "#3"}}),
        ("time,level (kW)\n" + format_lines(), "--unit level", {"units": {"level": "m"}}),
        (("Höhe\ntime,level\n" + format_lines()).encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (("time,level\n" + format_lines()).encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        ("time,level\n" + format_lines(missing="dry"), "line 4.*'dry'.*--missing", {"missing": ["DRY"]}),
        (
            "time,level\n" + format_lines() + "2027-03-35 00:00,1\n" + format_lines(),
            "line 6.*03-35",
            {"skip_bad_rows": True},
        ),
        ("time,level\n" + format_lines() + "2027-03-06 00:00,1,5\n", "line 6.*more cells", {"skip_bad_rows": True}),
        ("time,level\n" + format_lines("{t:%F %T} IST,{v}"), "IST.*--timezone", {"timezone": "Europe/Dublin"}),
        ("time,level\n" + format_lines("{t:%j/%Y %Hh%M},{v}"), "time", {"time_format": "%j/%Y %Hh%M"}),
        (
            "time,Turbine,level\n" + format_lines("{t:%F %T},A,{v}") + "2027-03-06,B,1",
            "--where",
            {"where": {"turbine": "A"}},
        ),
        (
            "time,tag,value\n" + format_lines("{t:%F %T},P1,7") + format_lines("{t:%F %T},LT1,{v}"),
            "--column",
            {"where": {"tag": "LT1"}, "columns": {"level": "value"}},
        ),
        ("time,level\n" + format_lines(format_number=lambda _: 7) + format_lines(), "--repeats", {"repeats": "last"}),
    ],
)
def test_error_names_the_option_that_resolves_it(read_content, content, error_pattern, options):
    with pytest.raises(UserError, match=error_pattern):
        read_content(content)
    assert get_rows(read_content(content, **options)) == EXPECTED_ROWS


@pytest.mark.parametrize(
    "dates", [["03/04/2027 10:00", "03/04/2027 10:10"], ["01.02.2027", "02.02.2027", "03.02.2027"]]
)
def test_ambiguous_date_order_is_rejected(read_content, dates):
    content = "time,level\n" + "".join(f"{date},1\n" for date in dates)
    with pytest.raises(UserError, match="--date-order dmy or --date-order mdy"):
        read_content(content)
    assert read_content(content, date_order="dmy").times[0] > read_content(content, date_order="mdy").times[0]


def test_ambiguous_decimal_mark_is_rejected(read_content):
    content = "time;power\n2027-01-01;1,250\n2027-01-02;987\n"
    with pytest.raises(UserError, match="--decimal"):
        read_content(content)
    assert read_content(content, decimal="comma").values["power"][0] == 1.25
    assert read_content(content, decimal="point").values["power"][0] == 1250
    assert read_content("time;power;x\n2027-01-01;1.250;0,5\n").values["power"][0] == 1250


def test_hour_24_is_the_next_midnight(read_content):
    table = read_content("Date,Hour Ending,level\n20270113,24,1\n20270114,1,1\n")
    assert get_rows(table) == [("2027-01-14T00:00:00Z", 1), ("2027-01-14T01:00:00Z", 1)]


def test_excel_serial_dates_require_time_format(read_content):
    with pytest.raises(UserError, match="--time-format excel"):
        read_content("time,level\n46388.5,1\n")
    assert get_rows(read_content("time,level\n46388.5,1\n", time_format="excel")) == [("2027-01-01T12:00:00Z", 1)]


@pytest.mark.parametrize("step", [600, 3600])
@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("start", [1_774_728_000, 1_792_872_000])  # the evenings before Europe's two changes in 2026
def test_daylight_saving(read_content, start, step, newest_first):
    times = list(range(start, start + 43_200, step))
    body = [f"{datetime.fromtimestamp(t, ZoneInfo('Europe/Berlin')):%F %T},{t - start}\n" for t in times]
    table = read_content("time,power\n" + "".join(body[::-1] if newest_first else body), timezone="Europe/Berlin")
    assert table.times.tolist() == times == (table.values["power"] + start).tolist()
    assert not table.notes


@pytest.mark.parametrize("step", [900, 3600])
@pytest.mark.parametrize("is_end_nominal", [False, True])
@pytest.mark.parametrize("start", [1_774_728_000, 1_792_872_000])
def test_intervals_across_daylight_saving(read_content, start, step, is_end_nominal):
    """A nominal end is the start's wall-clock time plus `step`; otherwise it is the wall-clock time of the end."""
    zone, times = ZoneInfo("Europe/Berlin"), list(range(start + step, start + 43_200, step))
    body = ""
    for end in times:
        first, last = datetime.fromtimestamp(end - step, zone), datetime.fromtimestamp(end, zone)
        last = first + timedelta(seconds=step) if is_end_nominal else last
        body += f"{first:%d.%m.%Y %R} - {last:%d.%m.%Y %R},{end - start}\n"
    table = read_content("MTU (CET/CEST),power\n" + body)
    assert table.times.tolist() == times == (table.values["power"] + start).tolist()


def test_interval_without_an_end_date(read_content):
    table = read_content("Date,Period,level\n2027-01-13,23:30 - 23:45,1\n2027-01-13,23:45 - 00:00,2\n")
    assert get_rows(table) == [("2027-01-13T23:45:00Z", 1), ("2027-01-14T00:00:00Z", 2)]


def test_empty_rows_in_the_skipped_hour_are_dropped(read_content):
    table = read_content("time,level\n2026-03-29 02:30,\n2026-03-29 03:00,1\n", timezone="Europe/Berlin")
    assert get_rows(table) == [("2026-03-29T01:00:00Z", 1)]


@pytest.mark.parametrize("key_name", ["turbine", "tag"])
def test_repeated_hour_is_resolved_within_each_series(tmp_path, key_name):
    times = list(range(1_792_872_000, 1_792_915_200, 1800))
    local_times = [datetime.fromtimestamp(time, ZoneInfo("Europe/Berlin")) for time in times]
    rows = [f"{time:%F %T},{key},{index}\n" for key in ("level", "power") for index, time in enumerate(local_times)]
    (tmp_path / "file").write_text(f"time,{key_name},{'value' if key_name == 'tag' else 'level'}\n" + "".join(rows))
    tables = read_file_by_asset(tmp_path / "file", FileOptions(timezone="Europe/Berlin")).values()
    series = [(table.times.tolist(), column.tolist()) for table in tables for column in table.values.values()]
    assert series == [(times, list(range(len(times))))] * 2


@pytest.mark.parametrize(
    ("content", "expected_time"),
    [
        ("Time (Asia/Kolkata),level\n2027-07-01 12:00,1", "2027-07-01T06:30:00Z"),
        ("Zeit (MEZ),level\n2027-01-01 12:00,1", "2027-01-01T11:00:00Z"),
        ("Time CET (UTC+1),level\n2027-07-01 12:00,1", "2027-07-01T11:00:00Z"),
        ("Time (GMT/BST),level\n2027-07-01 12:00,1", "2027-07-01T11:00:00Z"),
        ("Date/Time,level\n2027-07-01 12:00 (CEST),1", "2027-07-01T10:00:00Z"),
        ("time,level\n2027-07-01 12:00 (UTC+02:00),1", "2027-07-01T10:00:00Z"),
        ("time,level\n2027-07-01 1:00 PM PDT,1", "2027-07-01T20:00:00Z"),
        ("time,level\n2027-07-01 12:00 America/New_York,1", "2027-07-01T16:00:00Z"),
        ("time,level\n2027-07-01T12:00:00+02:00[Europe/Paris],1", "2027-07-01T10:00:00Z"),
        ("datetime,tz_cd,level\n2027-07-01 12:00,EDT,1", "2027-07-01T16:00:00Z"),
    ],
)
def test_zone_labels(read_content, content, expected_time):
    assert get_rows(read_content(content)) == [(expected_time, 1)]


@pytest.mark.parametrize("content", ["Time (CET),level\n2027-07-01 12:00,1", "time,level\n2027-01-01 12:00 CST,1"])
def test_ambiguous_zone_label_is_rejected(read_content, content):
    with pytest.raises(UserError, match=r"marked C.T.*--timezone"):
        read_content(content)


def test_compass_points_take_the_offset_but_not_the_unit(read_content):
    content = "time,wind_direction (rad)\n2027-01-01,NNW\n2027-01-02,VRB\n2027-01-03,0\n"
    table = read_content(content, offsets={"wind_direction": 30})
    np.testing.assert_equal(table.values["wind_direction"], [7.5, np.nan, 30])


def test_tag_is_selected_like_a_column(read_content):
    content = "time,tag,value\n" + format_lines("{t:%F %T},LT1,{v}") + format_lines("{t:%F %T},LT2,9")
    assert get_rows(read_content(content, columns={"level": "LT1"})) == EXPECTED_ROWS


@pytest.mark.parametrize(
    ("preamble", "row", "column"),
    [
        ("Fields 3,4: gauges\n", "{t:%F %T},9,{v},8", "#3"),
        ("Code: H1 is the height above datum\nDate Time H1\n", "{t:%F %T} {v}", "H1"),
    ],
)
def test_preamble_line_is_not_taken_for_the_header(read_content, preamble, row, column):
    assert (
        get_rows(read_content(preamble + format_lines(row, missing="NA"), columns={"level": column})) == EXPECTED_ROWS
    )


def test_nonexistent_local_time_is_rejected(read_content):
    with pytest.raises(UserError, match=r"02:30 does not exist.*offset"):
        read_content("time,level\n2026-03-29 02:00,1\n2026-03-29 02:30,1\n", timezone="Europe/Berlin")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Time zone: UTC+8\ntime,level\n" + format_lines(), "--timezone"),
        ("time,level\n" + format_lines() + "2027-03-04 23:40,9\n", "first is kept"),
        ("time,level\n" + format_lines() + "2027-03-0", "skipped"),
        ("time,level,pressure\n" + format_lines("{t:%F %T},{v},98.2"), "--unit pressure"),
        ("Clock: UTC +1,0 hrs\ntime,level\n" + format_lines(), "--timezone"),
        ("time,level,gust\n" + format_lines("{t:%F %T},{v},9"), "not read: 'gust'"),
        ("time,level\n" + format_lines(missing="3.5N"), "flagged N"),
        ("Stamps mark the start of a step\ntime,level\n" + format_lines(), "--stamp start"),
    ],
)
def test_assumptions_are_reported_in_notes(read_content, content, note):
    table = read_content(content)
    assert get_rows(table) == EXPECTED_ROWS
    assert note in " ".join(table.notes)


def test_invalid_unrequested_column_is_skipped(read_content):
    table = read_content("time,h,Pressure\n" + format_lines("{t:%F %T},{v},high"), columns={"level": "h"})
    assert list(table.values) == ["level"] and "pressure is skipped" in table.notes[0]


def test_scale_offset_and_interval_start_timestamps(read_content):
    table = read_content("time,level\n" + format_lines(), scales={"level": 2}, offsets={"level": -1}, stamp="start")
    assert get_rows(table)[0] == ("2027-03-04T23:50:00Z", 1.5) and table.cadence == 600


def test_duplicate_directions_use_the_circular_mean(read_content):
    table = read_content("time,wind_direction\n2027-01-01,350\n2027-01-01,\n2027-01-01,30\n", repeats="mean")
    assert table.values["wind_direction"].tolist() == [10]


def test_readings_omit_empty_cells(read_content):
    table = read_content("time,level,available\n" + format_lines("{t:%F %T},{v},").replace("1.25,", "1.25,TRUE"))
    expected = [{"available": 1, "level": 1.25}, {"level": -0.5}, {}, {"level": 2}]
    assert [reading.values for reading in table.iter_readings("a")] == expected


def test_tables_by_asset(tmp_path):
    path = tmp_path / "export.csv"
    names = {"b": "b", "'=a": "=a", "'c": "'c"}
    path.write_text("asset,time,level\n" + "".join(format_lines(cell + ",{t:%F %T},{v}") for cell in names))
    tables = read_file_by_asset(path)
    assert {asset: get_rows(table) for asset, table in tables.items()} == dict.fromkeys(names.values(), EXPECTED_ROWS)
    assert list(read_file_by_asset(path, FileOptions(where={"asset": "b"}))) == ["b"]
    path.write_text("time,level\n" + format_lines())
    assert get_rows(read_file_by_asset(path)[""]) == EXPECTED_ROWS


def test_workbooks(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "export.xlsx"
    workbook.active.append(["Notes", "none"])
    for title in ("March", "Copy"):
        sheet = workbook.create_sheet(title)
        for row in (["Gauge"], [], [None, "Date", "Time", "Level"]):
            sheet.append(row)
        for timestamp, level in zip(TIMES, LEVELS, strict=True):
            sheet.append([None, timestamp.date(), time(timestamp.hour, timestamp.minute), level])
        workbook.save(path)
        assert get_rows(read_file(path, FileOptions(sheet=title if title == "Copy" else None))) == EXPECTED_ROWS
    with pytest.raises(UserError, match="--sheet"):
        read_file(path)


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
def test_parquet(tmp_path, zone):
    index = pd.DatetimeIndex(TIMES).tz_convert(zone)
    pd.DataFrame({"level": np.array(LEVELS, np.float32), "tags": [[1]] * 4}, index).to_parquet(tmp_path / "file")
    assert get_rows(read_file(tmp_path / "file")) == EXPECTED_ROWS


def test_parquet_doubles_match_their_csv_export(tmp_path):
    times = [1.8e9, 1.8e9 + 600, 1.8e9 + 1200, 1.8e9 + 1800, 1.8e9 + 1800, None]
    power, turbine = [1.5, None, -9999, 0, 7, None], [1.0, 1, 1, 1, 2, None]
    frame = pd.DataFrame({"time": times, "power": power, "available": [1.0, 0, 1, 1, 1, None], "turbine": turbine})
    frame.to_parquet(tmp_path / "file")
    frame.to_csv(tmp_path / "file.csv", index=False, float_format="%.12g")
    stored, text = (read_file(tmp_path / name, FileOptions(where={"turbine": "1"})) for name in ("file", "file.csv"))
    np.testing.assert_equal(stored.values, {"power": [1.5, np.nan, np.nan, 0], "available": [1, 0, 1, 1]})
    np.testing.assert_equal((stored.times, stored.values), (text.times, text.values))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "empty"),
        ("time,level\n", "no row"),
        ("Date,Time,level\n2027-01-01,00:00,1\n,00:10,2\n,00:20,3\n", "line 3"),
        ("height,level\n1,2\n", "--time-column"),
        ('time,level,note\n2027-01-01,1,"oops\n2027-01-02,2,\n', "line 2 opens a quote"),
        ('time,level,note\n2027-01-01,1,"a\n2027-01-02,2,\n2027-01-03,3,"b\n', "line 2 opens a quote"),
        ("time;level\n2027-01-01;1,5\n2027-01-02;2,5\n2027-01-03;1.5\n", "line 4"),
        (b"PK\x03\x04broken", "workbook"),
        (b"PAR1broken", "Parquet"),
        pytest.param("x," * 100_000, "characters", id="long line"),
    ],
)
def test_unreadable_files(read_content, content, cause):
    with pytest.raises(UserError, match=f"export.csv: .*{cause}"):
        read_content(content)


def test_oversized_file_is_rejected(read_content, monkeypatch):
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 50)
    with pytest.raises(UserError, match="split it"):
        read_content("time,level\n" + format_lines())


@given(
    st.datetimes(datetime(1990, 1, 1), datetime(2060, 1, 1)),  # noqa: DTZ001
    st.sampled_from([60, 600, 3600, 86400]),
    st.lists(st.integers(-40_000, 40_000), min_size=1, max_size=40),
    st.sampled_from(
        ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %T", "%Y/%m/%d %T", "%d-%b-%y %H:%M", "%Y%m%d%H%M"]
    ),
    st.sampled_from([",.", ";.", ";,", "\t,"]),
    st.randoms(),
)
def test_series_round_trips_or_is_rejected_as_ambiguous(read_content, start, step, millimetres, pattern, marks, rng):
    start = start.replace(second=0, microsecond=0, tzinfo=UTC)
    series = [(start + timedelta(seconds=step * row), value / 1000) for row, value in enumerate(millimetres)]
    body = [f"{timestamp:{pattern}}{marks[0]}{f'{level:.3f}'.replace('.', marks[1])}\n" for timestamp, level in series]
    rng.shuffle(body)
    try:
        table = read_content(f"time{marks[0]}level\n" + "".join(body))
    except UserError as error:
        assert "--date-order" in str(error) or "--decimal" in str(error)
    else:
        assert get_rows(table) == [(format_time(timestamp.timestamp()), level) for timestamp, level in series]

"""A message in each format: its payload settings, the message, and its readings on a topic that names no asset."""

from tests.inputs.payloads.messages import NOON

ISO, MS = "2027-01-01T12:00:00Z", NOON * 1000

SAMPLES = {
    "json": (
        {},
        {"time": ISO, "wind_speed": 6.2, "wind_direction": 40},
        [("gw", 0, {"wind_speed": 6.2, "wind_direction": 40})],
    ),
    "number": (
        {"format": "number", "signals": {"level": {"unit": "cm"}}, "asset_name": "quay"},
        "-42",
        [("quay", None, {"level": -0.42})],
    ),
    "kepware": (
        "kepware",
        {
            "timestamp": MS + 900,
            "values": [
                {"id": "Park.T1.Met.WindSpeed", "v": 5.5, "q": True, "t": MS},
                {"id": "Park.T1.Gearbox.Temperature", "v": 70, "q": True, "t": MS},
                {"id": "Park.T1.WindDir", "v": 0, "q": False, "t": MS},
                {"id": "Park.T2.PowerMW", "v": 1.5, "q": True, "t": MS + 250},
            ],
        },
        [("T1", 0, {"wind_speed": 5.5, "wind_direction": None}), ("T2", 0.25, {"power": 1500})],
    ),
    "opcua": (
        "opcua",
        {
            "MessageType": "ua-data",
            "Messages": [
                {"MessageType": "ua-keepalive", "DataSetWriterId": 1},
                {
                    "DataSetWriterName": "T1",
                    "Timestamp": "2027-01-01T12:00:01.0000000Z",
                    "Payload": {
                        "WindSpeed": {"Value": 4, "SourceTimestamp": ISO},
                        "WindDirection": {"Value": 9, "Status": {"Code": 0x40000000}, "SourceTimestamp": ISO},
                        "ns=2;s=Power": {"Value": {"Type": 11, "Body": 80}},
                    },
                },
                {"DataSetWriterName": "T2", "Timestamp": ISO, "Status": 0x80000000, "Payload": {"WindSpeed": 3}},
            ],
        },
        [
            ("T1", 0, {"wind_speed": 4, "wind_direction": None}),
            ("T2", 0, {"wind_speed": None}),
            ("T1", 1, {"power": 80}),
        ],
    ),
    "opcua without headers": ("opcua", {"WaterLevel": 0.7}, [("gw", None, {"level": 0.7})]),
    "telegraf": (
        "telegraf",
        {
            "metrics": [
                {"name": "cpu", "tags": {"host": "box"}, "fields": {"idle": 99}, "timestamp": NOON},
                {"name": "met", "tags": {"host": "box", "mast": "m1"}, "fields": {"wind_speed": 3}, "timestamp": NOON},
            ]
        },
        [("m1", 0, {"wind_speed": 3})],
    ),
    "influx": (
        {"format": "influx", "asset": "unit id", "signals": {"power": "grid kW"}},
        "# a comment\n"
        rf'wind\ farm,unit\ id=T\,1,site=x note="a, \"b\"=1{chr(10)}c",grid\ kW=-12i,available=t {MS}000000'
        "\r\n\nmet,unit\\ id=T2 wind_speed=1e1,turbines_in_service=3u\n",
        [("T,1", 0, {"power": -12, "available": 1}), ("T2", None, {"wind_speed": 10, "turbines_in_service": 3})],
    ),
    "senml": (
        "senml",
        [
            {"bn": "quay:", "bt": NOON, "bu": "cm", "bv": 100},
            {"n": "level", "v": 5, "t": -30},
            {"n": "level", "v": 7},
            {"n": "pressure", "u": "Pa", "bv": 0, "v": 101_000},
            {"bn": "mast/temperature", "bt": 0, "t": -10, "u": "Cel", "v": 4},
        ],
        [
            ("quay", -30, {"level": 1.05}),
            ("quay", 0, {"level": 1.07, "pressure": 1010}),
            ("mast", 90, {"temperature": 4}),
        ],
    ),
    "campbell": (
        {"format": "campbell", "timezone": "UTC+1", "signals": {"wind_speed": "WS_Avg"}},
        {
            "head": {
                "environment": {"station_name": "m2"},
                "fields": [{"name": "Batt"}, {"name": "WS_Avg", "units": "miles/hour"}],
            },
            "data": [
                {"time": "2027-01-01T13:00:00", "vals": [12, 10]},
                {"time": "2027-01-01T13:01:00", "vals": [12, "NAN"]},
            ],
        },
        [("m2", 0, {"wind_speed": 4.4704}), ("m2", 60, {"wind_speed": None})],
    ),
    "campbell geojson": (
        "campbell",
        {
            "type": "Feature",
            "properties": {"loggerID": "CR6_1", "observationNames": ["WindDir"], "observations": {ISO: [12]}},
        },
        [("CR6_1", 0, {"wind_direction": 12})],
    ),
    "things-stack": (
        {"format": "things-stack", "signals": {"temperature": "air.t"}},
        {
            "end_device_ids": {"device_id": "pier"},
            "received_at": "2027-01-01T12:00:00.500000000Z",
            "uplink_message": {
                "f_port": 2,
                "decoded_payload": {"level_cm": 310, "air": {"t": 6}},
                "rx_metadata": [{"timestamp": 123456}],
            },
        },
        [("pier", 0.5, {"level": 3.1, "temperature": 6})],
    ),
    "neuron": (
        "neuron",
        {"node": "T3", "timestamp": MS, "values": {"power": 7}, "errors": {"wind_speed": 3002}},
        [("T3", 0, {"power": 7, "wind_speed": None})],
    ),
    "signalk": (
        "signalk",
        {
            "updates": [
                {
                    "timestamp": ISO,
                    "values": [
                        {"path": "environment.wind.directionTrue", "value": 3.14159265},
                        {"path": "environment.outside.temperature", "value": 283.15},
                        {"path": "electrical.solar.1.power", "value": 100},
                    ],
                }
            ]
        },
        [("gw", 0, {"wind_direction": 180, "temperature": 10})],
    ),
}

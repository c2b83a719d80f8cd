"""The table of payload formats, which config validation, the decoder and `streamer discover` all read."""

from typing import NamedTuple


class FormatSpec(NamedTuple):
    # "module:Class" in this package. It is imported only when configured, so only Sparkplug loads protobuf.
    class_path: str
    # The format-specific keys of PayloadSettings that the format accepts.
    setting_keys: tuple[str, ...] = ()
    # Top-level JSON keys, any one of which makes `discover` try the format.
    signature_keys: tuple[str, ...] = ()
    supports_quality_rules: bool = True
    supports_signal_in_topic: bool = False


# `discover` tries formats in this order, so those with more distinctive signature keys come first.
FORMATS = {
    "json": FormatSpec(
        "generic_json:JsonFormat", ("records", "name", "value", "time", "asset"), supports_signal_in_topic=True
    ),
    "number": FormatSpec("number:NumberFormat", supports_quality_rules=False, supports_signal_in_topic=True),
    "influx": FormatSpec("influx:InfluxFormat", ("asset",)),
    "sparkplug": FormatSpec("sparkplug:SparkplugFormat", ("rebirth",), supports_quality_rules=False),
    "things-stack": FormatSpec("things_stack:ThingsStackFormat", ("time", "asset"), signature_keys=("end_device_ids",)),
    "opcua": FormatSpec("opcua:OpcUaFormat", ("asset",), signature_keys=("Messages", "Payload", "MessageType")),
    "campbell": FormatSpec("campbell:CampbellFormat", signature_keys=("head", "properties", "Properties")),
    "signalk": FormatSpec("signalk:SignalKFormat", signature_keys=("updates",)),
    "telegraf": FormatSpec("telegraf:TelegrafFormat", ("asset",), signature_keys=("fields", "metrics")),
    "senml": FormatSpec("senml:SenmlFormat", signature_keys=("n", "bn"), supports_quality_rules=False),
    "neuron": FormatSpec("neuron:NeuronFormat", ("asset",), signature_keys=("node",)),
    "kepware": FormatSpec("kepware:KepwareFormat", signature_keys=("values",), supports_quality_rules=False),
}

"""A received MQTT message, independent of the client library."""

import msgspec


class Message(msgspec.Struct, gc=False):
    topic: str
    payload: bytes
    packet_id: int  # 0 at QoS 0
    retained: bool  # the RETAIN flag
    redelivered: bool  # the DUP flag

"""The subset of Sparkplug B's protobuf schema that readings need. The parser skips the other fields."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is "type name number". Strings are declared as bytes, which have the same wire format, so that one name
# with invalid UTF-8 does not fail the whole message.
_MESSAGES = {
    "Payload": "uint64 timestamp 1, Metric[] metrics 2, uint64 seq 3, bytes uuid 4",
    "Metric": "bytes name 1, uint64 alias 2, uint64 timestamp 3, uint32 datatype 4, bool is_historical 5,"
    "bool is_null 7, PropertySet properties 9, uint32 int_value 10, uint64 long_value 11, float float_value 12,"
    "double double_value 13, bool boolean_value 14, bytes string_value 15, Template template_value 18",
    "Template": "Metric[] metrics 2, bool is_definition 5",
    "PropertySet": "bytes[] keys 1, Property[] values 2",
    "Property": "uint32 type 1, uint32 int_value 3, uint64 long_value 4, bytes string_value 8",
}


def _build_payload_class() -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name="sparkplug.proto", package="sparkplug")
    for name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=name)
        for type_name, field_name, number in map(str.split, fields.split(",")):
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_REPEATED if type_name.endswith("[]") else field.LABEL_OPTIONAL
            type_name = type_name.removesuffix("[]")
            if type_name in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".sparkplug.{type_name}"
            else:
                field.type = getattr(field, f"TYPE_{type_name.upper()}")
            if field_name.endswith("_value"):
                field.oneof_index = 0
        if "_value" in fields:
            message.oneof_decl.add(name="value")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("sparkplug.Payload"))


Payload = _build_payload_class()
SIGNED_TYPE_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by Sparkplug datatype: Int8, Int16, Int32 and Int64
BOOLEAN_TYPE = 11
VALUE_TYPES = dict.fromkeys(range(1, 9), int) | {9: float, 10: float, BOOLEAN_TYPE: bool, 12: str}  # by datatype
GOOD_QUALITY = 192  # 0 is bad here, unlike in OPC UA, and 500 is stale

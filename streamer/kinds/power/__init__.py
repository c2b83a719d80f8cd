"""Wind power of a turbine, a farm or a grid."""

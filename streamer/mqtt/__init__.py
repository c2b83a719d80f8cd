"""The broker connection and the published messages."""

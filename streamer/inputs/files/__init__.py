"""File parsing, in order: sheets of cells, table layout, column selection, timestamps and values."""

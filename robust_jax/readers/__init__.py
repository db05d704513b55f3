"""From the bytes of a file to a table with the columns of its task."""

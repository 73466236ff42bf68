"""What a result holds, as typed records, and its files. docs/reference/results.md gives the formats."""

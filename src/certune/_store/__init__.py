"""What a result holds, as typed records, and its files. docs/results.md gives the formats."""

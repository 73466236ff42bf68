"""The elastic net, with two penalties for each group of columns."""

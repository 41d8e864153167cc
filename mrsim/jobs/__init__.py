"""The one data path: read, map, combine, partition, spill, merge, reduce and write."""

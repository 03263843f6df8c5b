"""Bounds on what a file may ask of this machine. A dump of a 5,000-node cluster is far below each."""

# After decompression. 150,000 pods of 7 KB, indented as kubectl prints them, are about 3 GiB.
LARGEST_FILE = 16 * 2**30
# A compressed file that grows more than this, past its first 256 MiB, is no cluster dump.
LARGEST_RATIO = 500
RATIO_FROM = 256 * 2**20
DEEPEST = 200
# Values that YAML aliases may repeat: this many, plus ten for each value that is written out.
ALIASED_VALUES = 1_000_000
# In one folder or archive.
MOST_FILES = 1_000_000
DEEPEST_ARCHIVE = 2
LARGEST_MARKDOWN = 64 * 2**20
# Of one kind on one node, counting slices and time-sliced replicas.
MOST_GPUS = 65_536


class Refused(ValueError):
    """The message completes "Cannot read FILE: "."""


class OverLimit(Refused):
    """Ends the reading of a whole folder or archive, where other refusals skip one file in it."""


class NoObjects(Refused):
    """Nothing is damaged, so in a folder or archive this needs no warning."""

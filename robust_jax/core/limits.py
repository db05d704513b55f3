"""Sizes past which input is refused. docs/own-data.md states them."""

ROW_CHARACTERS = 10_000_000
NESTING = 100  # of a JSON value
FILE_BYTES = 16 * 2**30  # after decompression
COMPRESSION_RATIO = 500  # text gives 3 to 30; checked only past SMALL_FILE_BYTES
SMALL_FILE_BYTES = 256 * 2**20
CLASSES = 10_000
AUDIT_CLASSES = 200
GROUPS = 1_000_000
SEQUENCE_TOKENS = 4_096
BATCH_SIZE = 1_000_000
STEPS = 1_000_000_000
TRIALS = 100_000
FILES = 10_000  # in a folder or a glob
TEST_ENVIRONMENTS = 100  # that a sweep leaves out in turn

"""How large things may be. docs/settings.md states each of these, and a test holds the two together."""

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

MAX_FILE_BYTES = 32 * MIB
"""A report, patch, config, reproducer or other file that a job is given, once it is unpacked."""
MAX_UNPACKED_PATCH_BYTES = 64 * MIB
MAX_LOG_BYTES = 1 * GIB
"""A console log once it is unpacked. It is read as a stream."""
MAX_TREE_BYTES = 8 * GIB
MAX_TREE_FILES = 500_000
"""With `MAX_TREE_BYTES`, a tree that is uploaded. Linux has 1.5 GiB in 90,000 files."""
MAX_CHANGED_BYTES = 256 * MIB
"""The files that a workspace changes, before and after."""
MAX_ARGUMENT_BYTES = 256 * KIB
MAX_OUTPUT_CHARS = 12_000
"""What the model reads of a tool's output."""
MAX_CAPTURE_BYTES = 8 * MIB
"""What is kept of a command's output."""
MAX_RESULT_BYTES = 32 * MIB
"""The lines of a test command's output that may hold results."""
MAX_REPLY_BYTES = 16 * MIB
"""A model endpoint's answer, once it is unpacked."""
MAX_STREAM_BYTES = 64 * MIB
"""The same as a stream of events, which spends some 250 bytes on each token."""
MAX_MAIL_BYTES = 32 * MIB
"""One mail of an mbox, and its parts once they are unpacked."""
MAX_DUMP_BYTES = 256 * MIB
MAX_SUBMISSION_BYTES = 256 * KIB
MAX_EVENT_BYTES = 1_000_000
"""The server's limit is 1 MiB with headers, and a message that only its headers push over it closes the connection."""


def in_units(size: float) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f}".removesuffix(".0") + f" {name}"
    return f"{size:.0f} bytes"
